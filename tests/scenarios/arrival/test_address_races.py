"""Launches that come together, twice or early, and calls that fail."""

import threading

from bed import GATE, events, wait


def associations(bed):
    return bed.aws.calls("ec2:AssociateAddress")


def test_ten_launches_at_once_get_ten_addresses_and_an_eleventh_waits(bed, pool):
    addresses, nodes = [pool.address() for _ in range(10)], [pool.node() for _ in range(10)]

    for invocation in [bed.start(events.launch(node)) for node in nodes]:
        invocation.finished()

    wait(lambda: not any(node.tainted(GATE) for node in nodes))
    assert {address.holder for address in addresses} == {node.instance for node in nodes}
    assert len(bed.timeline.moments(what="address-associated")) == 10
    # If all went for the same address each time, it could take 55 calls.
    assert len(associations(bed)) <= 30

    eleventh = pool.node()
    bed.send(events.launch(eleventh))
    wait(lambda: bed.reports(eleventh, "pool-empty", "warning"))
    assert eleventh.tainted(GATE)


def test_one_sweep_hands_out_addresses_without_a_collision(bed, pool):
    addresses, instances = [pool.address() for _ in range(10)], [pool.instance() for _ in range(10)]

    bed.sweep()

    assert {address.holder for address in addresses} == set(instances)
    assert len(associations(bed)) == 10


def test_two_overlapping_passes_choose_the_same_address(bed, pool):
    instance, addresses = pool.instance(), [pool.address() for _ in range(20)]
    both_have_chosen = threading.Barrier(2)
    bed.aws.faults.before("ec2:AssociateAddress", lambda _: both_have_chosen.wait(30), times=2)

    for invocation in [bed.start(events.launch(instance)) for _ in range(2)]:
        invocation.finished()

    wait(lambda: len(associations(bed)) >= 2 and instance.address)
    assert len({call.parameters["AllocationId"] for call in associations(bed)}) == 1
    assert sum(address.holder is not None for address in addresses) == 1


def test_an_address_that_is_taken_just_before_our_call_stays_with_its_taker(bed, pool):
    node, rival = pool.node(), bed.instance(cluster="other")
    addresses = {address.id: address for address in (pool.address(), pool.address())}
    bed.aws.faults.before(
        "ec2:AssociateAddress",
        lambda call: addresses[call.parameters["AllocationId"]].associate(rival),
        times=1,
    )

    bed.send(events.launch(node))

    wait(lambda: not node.tainted(GATE))
    assert {address.holder for address in addresses.values()} == {rival, node.instance}


def test_an_association_whose_answer_is_lost_is_not_followed_by_another(bed, pool):
    node = pool.node()
    for _ in range(5):
        pool.address()
    fault = bed.aws.faults.lose_answer("ec2:AssociateAddress", times=1)

    bed.send(events.launch(node))

    wait(lambda: not node.tainted(GATE))
    assert fault.hits == 1
    assert len(bed.timeline.moments(what="address-associated")) == 1


def test_the_gate_stays_shut_while_ec2_refuses_the_association(bed, pool, looked_again):
    node = pool.node()
    pool.address()

    with bed.aws.faults.deny("ec2:AssociateAddress"):
        bed.send(events.launch(node))
        looked_again()
        assert node.tainted(GATE)
        assert bed.reports(kind="call-failed")

    wait(lambda: not node.tainted(GATE))


def test_ec2_knows_the_instance_late_and_the_node_comes_later_without_a_provider_id(
    bed, pool, looked_again
):
    address, instance = pool.address(), pool.instance(invisible_for=3)
    assert bed.send(events.launch(instance)).outcome == "waiting"
    wait(lambda: address.holder is instance)

    node = bed.node(instance, name="custom-name", taints=[GATE], provider_id="")
    looked_again()
    assert node.tainted(GATE)

    node.set_provider_id()
    wait(lambda: not node.tainted(GATE))


def test_a_node_that_registers_over_a_minute_after_the_launch_is_still_awaited(
    bed, pool, looked_again
):
    address, instance = pool.address(), pool.instance(age=90)
    bed.send(events.launch(instance, ago=90))
    wait(lambda: address.holder is instance)
    looked_again()

    node = bed.node(instance, taints=[GATE], provider_id="")
    looked_again()
    node.set_provider_id()

    wait(lambda: not node.tainted(GATE))


def test_the_wait_ends_when_the_instance_dies_before_it_registers(bed, pool):
    instance = pool.instance()
    assert bed.send(events.launch(instance)).outcome == "waiting"

    instance.terminate()

    bed.settle()
    assert not bed.queue.dead_letters


def test_an_address_waits_until_its_choice_is_on_the_node(bed, pool, looked_again):
    node, address = pool.node(), pool.address()

    # Another pass would not know of the choice, and might replace the address with its own.
    with bed.kubernetes.faults.fail("patch nodes"):
        bed.send(events.launch(node))
        looked_again()
        assert address.holder is None

    wait(lambda: address.holder is node.instance)
