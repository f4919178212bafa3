"""A node that Karpenter or cluster-autoscaler drains leaves its load balancers, and no more."""

from bed import DISRUPTED, events, wait

KARPENTER = "karpenter.sh/disrupted"
TAINTS = [
    f"{KARPENTER}:NoSchedule",
    "karpenter.sh/disruption=disrupting:NoSchedule",
    "ToBeDeletedByClusterAutoscaler=1700000000:PreferNoSchedule",
]


def test_their_nodes_leave_the_load_balancers_until_they_change_their_mind(bed, another_pass):
    nodes = [bed.node() for _ in TAINTS]
    targets = bed.target_group(*nodes, bed.node(), delay=0)
    pods = [bed.pod(node) for node in nodes]
    for node, taint in zip(nodes, TAINTS, strict=True):
        node.taint(taint)

    bed.sweep()
    wait(lambda: all(node.excluded and not targets.serves(node) for node in nodes))
    another_pass()
    assert not any(node.cordoned or node.tainted(DISRUPTED) for node in nodes)

    for node, taint in zip(nodes, TAINTS, strict=True):
        assert taint in node.taints
        node.untaint(taint.split(":")[0].split("=")[0])
    bed.sweep()

    wait(lambda: all(targets.serves(node) and not node.excluded for node in nodes))
    assert all(pod.running for pod in pods)


def test_we_evict_for_them_only_under_a_deadline_or_our_own_hook(bed, scale_in, another_pass):
    nodes = warned, hooked, theirs = [bed.node(taints=[TAINTS[0]]) for _ in range(3)]
    pods = {node: bed.pod(node) for node in nodes}

    scale_in(theirs, name="their-hook")
    scale_in(hooked)
    bed.send(events.spot_warning(warned))

    wait(lambda: pods[warned].gone and pods[hooked].gone)
    bed.sweep()
    another_pass()
    assert pods[theirs].running


def test_karpenters_nodes_get_no_rebalance_or_maintenance_response_unless_included(bed):
    at_risk = bed.node(labels={"karpenter.sh/nodepool": "default"})
    degraded = bed.node(labels={"karpenter.sh/provisioner-name": "default"})
    scheduled = degraded.instance.schedule(starts_in=7200)

    def warn():
        bed.send(events.rebalance(at_risk))
        bed.send(events.maintenance(scheduled))
        bed.sweep()

    warn()
    bed.settle()
    assert not (at_risk.tainted(DISRUPTED))
    assert not (degraded.tainted(DISRUPTED))

    bed.configure(departure={"include_karpenter_nodes": True})
    warn()

    wait(lambda: at_risk.tainted(DISRUPTED) and degraded.cordoned)


def test_a_plain_cordon_is_not_a_departure(bed):
    node = bed.node()
    targets, pod = bed.target_group(node, bed.node()), bed.pod(node)
    node.cordon()
    wait(lambda: node.tainted("node.kubernetes.io/unschedulable"))

    bed.sweep()
    bed.settle()

    assert targets.serves(node)
    assert pod.running
    assert not node.excluded
