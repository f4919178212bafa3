"""A gate's startup taint goes once the instance holds an Elastic IP and its Node exists."""

import pytest

from bed import GATE, INSTANCE_LABEL, events, holds, wait


@pytest.fixture(autouse=True)
def address_gate(bed):
    bed.configure(arrival={"gates": [{"taint": GATE, "until": ["elastic-ip"]}]})


def test_a_launch_that_finds_the_node_and_the_address_opens_the_gate(bed):
    node = bed.node(taints=[GATE, "dedicated=gpu"], new=True)
    bed.address(on=node)

    bed.send(events.launch(node))

    wait(lambda: not node.tainted(GATE))
    assert node.taints == {"dedicated=gpu:NoSchedule"}
    assert node.labels[INSTANCE_LABEL] == node.instance.id
    bed.settle()


def test_the_address_comes_before_the_node(bed):
    instance = bed.instance(new=True)
    bed.address(on=instance)
    assert bed.send(events.launch(instance)).outcome == "waiting"

    node = bed.node(instance, taints=[GATE])

    wait(lambda: not node.tainted(GATE))


@pytest.mark.parametrize("by_interface", [False, True], ids=["by instance", "by interface"])
def test_the_association_alone_opens_the_gate(bed, by_interface):
    node, pod = bed.node(taints=[GATE], new=True), bed.pod()
    address = bed.address(on=node)

    bed.send(events.address_associated(address, by_interface))

    wait(lambda: pod.running)
    assert pod.node_name == node.name


def test_an_auto_assigned_public_ip_keeps_the_gate_shut(bed):
    node = bed.node(taints=[GATE], new=True, public_ip=True)

    assert bed.send(events.launch(node)).outcome == "waiting"
    holds(lambda: node.tainted(GATE))

    bed.address(on=node)
    wait(lambda: not node.tainted(GATE))


def test_a_late_event_for_an_address_that_has_gone_keeps_the_gate_shut(bed):
    node = bed.node(taints=[GATE], new=True)
    address = bed.address(on=node)
    late = events.address_associated(address)
    address.disassociate()

    bed.send(late)

    holds(lambda: node.tainted(GATE))


def test_without_a_queue_the_invocation_waits_for_the_address(bed):
    bed.without_queue()
    node = bed.node(taints=[GATE], new=True)
    invocation = bed.start(events.launch(node))
    wait(lambda: INSTANCE_LABEL in node.labels)

    bed.address(on=node)

    assert invocation.outcome == "done"
    assert not node.tainted(GATE)
    assert not bed.queue.sent
