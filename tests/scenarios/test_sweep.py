"""The sweep finds what events missed, and leaves a quiet cluster alone."""

import time

from bed import GATE, INSTANCE_LABEL, wait


def test_it_adopts_the_nodes_that_were_there_before_us(bed):
    nodes = [bed.node(), bed.node(name="any-name"), bed.node(taints=["dedicated=gpu"])]
    taints = [node.taints for node in nodes]
    bed.aws.pages.largest, bed.aws.pages.first_is_empty = 2, True

    bed.sweep()
    bed.settle()

    assert [node.labels[INSTANCE_LABEL] for node in nodes] == [node.instance.id for node in nodes]
    assert [node.taints for node in nodes] == taints
    assert all(
        "limit" in call.query for call in bed.kubernetes.calls("list nodes") if call.is_full_list
    )


def test_a_quiet_cluster_gets_no_write(bed):
    node = bed.node()
    bed.target_group(node)
    bed.pod(node)
    bed.sweep()
    bed.settle()
    since = time.time()

    assert bed.sweep().queued == 0

    assert not bed.writes(since)
    assert not bed.kubernetes.calls("create events", since)


def test_nodes_that_are_not_on_ec2_or_are_spared_are_left_alone(bed):
    bed.node(
        provider_id="aws:///us-east-1a/0123abcd/fargate-ip-10-0-0-1.ec2.internal", cluster=None
    )
    bed.node(provider_id="eks-hybrid:///us-east-1/bed/rack-1", cluster=None)
    bed.node(annotations={"node-usher/ignore": "true"})

    bed.sweep()
    bed.settle()

    assert not bed.writes()


def test_it_opens_a_gate_whose_events_were_lost(bed):
    bed.configure(arrival={"gates": [{"taint": GATE, "until": ["elastic-ip"]}]})
    addressed, waiting = (bed.node(taints=[GATE], new=True) for _ in range(2))
    bed.address(on=addressed)

    bed.sweep()

    wait(lambda: not addressed.tainted(GATE))
    assert waiting.tainted(GATE)


def test_it_marks_a_node_whose_shutdown_went_unannounced(bed):
    node, other = bed.node(), bed.node()
    targets = bed.target_group(node, other)
    node.instance.enter("shutting-down")

    bed.sweep()

    wait(lambda: node.cordoned and not targets.serves(node))
    assert not other.cordoned
