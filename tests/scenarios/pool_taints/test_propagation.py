"""A pool's nodes follow its declaration, in place."""

import time

from bed import GATE, events, wait

GPU, TPU, WARMING = "dedicated=gpu:NoSchedule", "dedicated=tpu:NoSchedule", "warming:NoSchedule"


def test_an_always_taint_is_added_put_back_updated_and_removed(bed, declare, member):
    node = member()
    declare(GPU)
    bed.sweep()
    assert node.taints == {GPU}

    node.untaint("dedicated")
    bed.sweep()
    assert node.taints == {GPU}

    declare(TPU)
    bed.sweep()
    assert node.taints == {TPU}

    declare("dedicated=tpu:PreferNoSchedule")
    bed.sweep()
    assert node.taints == {"dedicated=tpu:PreferNoSchedule"}

    bed.configure(pool_taints={"pools": []})
    bed.sweep()
    assert not node.taints


def test_taints_follow_a_node_into_the_pool_and_out_of_it(bed, declare, member):
    declare(GPU)
    leaving, joining = member(), bed.node()
    bed.sweep()
    assert (leaving.taints, joining.taints) == ({GPU}, set())

    leaving.label({"pool": None})
    joining.label({"pool": "gpu"})
    bed.sweep()

    assert (leaving.taints, joining.taints) == (set(), {GPU})


def test_a_change_costs_one_patch_for_each_changed_node_and_none_for_the_others(
    bed, declare, member
):
    members = [member() for _ in range(3)]
    bed.node()
    declare(GPU, "old:NoSchedule")
    bed.sweep()
    declare(TPU, "new:NoSchedule")

    since = time.time()
    bed.sweep()
    patched = [call.name for call in bed.kubernetes.writes(since) if call.status != 409]
    assert sorted(patched) == sorted(node.name for node in members)
    assert all(node.taints == {TPU, "new:NoSchedule"} for node in members)

    since = time.time()
    bed.sweep()
    assert not bed.writes(since)
    assert not bed.queue.sent


def test_an_on_arrival_taint_is_given_once_and_never_taken(bed, declare, member):
    declare(on_arrival=[WARMING])
    cleared, kept = member(new=True), member(new=True)
    bed.send(events.launch(cleared))
    bed.sweep()
    assert cleared.taints == kept.taints == {WARMING}

    cleared.untaint("warming")
    bed.send(events.launch(cleared))
    bed.sweep()
    assert not cleared.taints

    declare()
    bed.sweep()
    assert kept.taints == {WARMING}


def test_an_on_arrival_taint_is_not_put_back_behind_a_shut_gate(bed, declare, member):
    bed.configure(arrival={"gates": [{"taint": GATE, "until": ["elastic-ip"]}]})
    declare(on_arrival=[WARMING])
    node = member(taints=[GATE], new=True)
    bed.send(events.launch(node))
    assert node.tainted("warming")

    node.untaint("warming")
    bed.address(on=node)

    wait(lambda: not node.tainted(GATE))
    assert not node.taints


def test_turning_on_arrival_taints_on_spares_the_nodes_that_are_there(bed, declare, member):
    young_and_known = member(new=True)
    bed.sweep()
    old_and_unseen = member()

    declare(GPU, on_arrival=[WARMING])
    bed.sweep()

    assert young_and_known.taints == old_and_unseen.taints == {GPU}


def test_a_node_that_karpenter_labels_after_it_registers_is_still_new(bed, declare):
    declare(GPU, on_arrival=[WARMING])
    node = bed.node(taints=["karpenter.sh/unregistered:NoExecute"], new=True)
    bed.send(events.launch(node))

    node.label({"pool": "gpu"})
    node.untaint("karpenter.sh/unregistered")

    wait(lambda: node.taints == {GPU, WARMING})


def test_no_pod_slips_in_between_the_gate_and_the_pool_taints(bed, declare, member):
    bed.configure(arrival={"gates": [{"taint": GATE, "until": ["node-ready"]}]})
    declare(GPU, on_arrival=[WARMING])
    stray, tolerant = bed.pod(), bed.pod(tolerates=["dedicated", "warming"])
    node = member(taints=[GATE], new=True)

    bed.send(events.launch(node))

    wait(lambda: tolerant.running)
    assert stray.node_name is None
    for version in bed.history.versions("nodes", node.name):
        keys = {taint["key"] for taint in version["spec"].get("taints", [])}
        assert GATE in keys or keys >= {"dedicated", "warming"}


def test_an_on_arrival_taint_can_put_a_node_behind_a_gate(bed, declare, member):
    bed.configure(arrival={"gates": [{"taint": GATE, "until": ["elastic-ip"]}]})
    declare(on_arrival=[f"{GATE}:NoSchedule"])
    node = member(new=True)
    bed.send(events.launch(node))
    assert node.tainted(GATE)

    bed.address(on=node)

    wait(lambda: not node.taints)
    bed.sweep()
    assert not node.taints
