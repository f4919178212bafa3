"""Which instance gets which address."""

import pytest

from bed import GATE, events, wait


def test_the_address_is_there_before_the_kubelet(bed, pool):
    address, instance = pool.address(), pool.instance()

    bed.send(events.launch(instance))

    assert address.holder is instance
    node = bed.node(instance, taints=[GATE])
    wait(lambda: not node.tainted(GATE))
    assert node.labels["node-usher/address"] == address.ip
    bed.settle()


def test_it_goes_on_the_primary_interface_whatever_else_the_instance_has(bed, pool):
    for interfaces, public_ip in [(1, False), (1, True), (4, False), (4, True)]:
        address = pool.address()
        instance = pool.instance(interfaces=interfaces, public_ip=public_ip)

        bed.send(events.launch(instance))

        assert (address.holder, address.interface) == (instance, instance.interfaces[0])


def test_only_members_get_addresses_and_only_free_ones_of_their_pool(bed, pool):
    taken, outside = pool.address(on=bed.instance(cluster="other")), bed.address()
    holder, member = taken.holder, pool.node()
    bed.send(events.launch(member))
    wait(lambda: bed.reports(member, "pool-empty"))
    member.instance.terminate()
    free = pool.address()

    for stranger in (bed.instance(new=True), pool.instance(cluster="other")):
        bed.send(events.launch(stranger))
    bed.sweep()

    assert (taken.holder, outside.holder, free.holder) == (holder, None, None)
    assert not bed.aws.writes()


def test_an_instance_takes_from_the_first_pool_that_it_matches(bed):
    special = {"address_tags": {"pool": "a"}, "instance_tags": {"role": "a"}}
    bed.configure(arrival={"address_pools": [special, {"address_tags": {"pool": "rest"}}]})
    first, second = bed.address(tags={"pool": "a"}), bed.address(tags={"pool": "rest"})
    matching, other = bed.instance(new=True, tags={"role": "a"}), bed.instance(new=True)

    bed.sweep()

    assert (first.holder, second.holder) == (matching, other)


@pytest.mark.parametrize("device", [0, 1], ids=["primary", "secondary"])
def test_an_address_from_elsewhere_is_kept_and_reported_and_opens_no_gate(
    bed, pool, looked_again, device
):
    node, free, own = pool.node(), pool.address(), bed.address()
    own.associate(node, device)

    bed.send(events.launch(node))
    looked_again()

    assert (own.holder, free.holder) == (node.instance, None)
    assert own.ip in bed.reports(node, "foreign-address", "warning")[0].message
    assert node.tainted(GATE)


def test_a_member_that_holds_one_of_the_pool_gets_no_second(bed, pool):
    node = pool.node()
    pool.address(on=node)
    pool.address()

    bed.send(events.launch(node))

    wait(lambda: not node.tainted(GATE))
    assert not bed.aws.writes()


def test_outside_any_pool_an_address_from_anyone_opens_the_gate(bed, pool, looked_again):
    node, free = bed.node(taints=[GATE], new=True, public_ip=True), pool.address()
    bed.send(events.launch(node))
    looked_again()
    assert node.tainted(GATE)

    bed.address(on=node)

    wait(lambda: not node.tainted(GATE))
    assert free.holder is None


def test_an_auto_assigned_public_ip_does_not_stand_in_for_an_empty_pool(bed, pool, looked_again):
    node = pool.node(public_ip=True)

    bed.send(events.launch(node))
    looked_again()

    assert node.tainted(GATE)
    reasons = [event["reason"] for event in bed.kubernetes.events() if event["type"] == "Warning"]
    assert reasons == ["PoolEmpty"]


def test_a_node_with_workloads_gets_an_address_only_with_adopt_running(bed, pool):
    busy, idle = pool.node(taints=[], new=False), pool.node(taints=[], new=False)
    bed.pod(busy)
    bed.daemon_set(idle)
    pool.address()
    pool.address()

    bed.sweep()
    assert idle.instance.address
    assert not busy.instance.address
    assert bed.reports(busy, "address-withheld", "warning")
    assert not busy.taints

    bed.configure(arrival={"adopt_running": True})
    bed.sweep()
    assert busy.instance.address


def test_only_pods_that_tolerate_the_shut_gate_are_not_counted_as_workloads(bed, pool):
    waiting, gated_late = pool.node(), pool.node(taints=[], new=False)
    bed.pod(waiting, tolerates=[""])
    bed.pod(gated_late)
    gated_late.taint(GATE)
    pool.address()
    pool.address()

    bed.sweep()

    assert not waiting.tainted(GATE)
    assert not gated_late.instance.address


def test_pods_that_cannot_be_listed_are_not_taken_for_none(bed, pool):
    node, address = pool.node(taints=[], new=False), pool.address()

    with bed.kubernetes.faults.fail("list pods") as fault:
        bed.sweep()
        assert fault.hits
        assert address.holder is None

    bed.sweep()
    assert address.holder is node.instance


def test_a_rolling_replacement_needs_no_spare_address(bed, pool):
    old = [pool.node(taints=[], new=False) for _ in range(2)]
    addresses = [pool.address(on=node) for node in old]
    bed.sweep()

    for leaving, address in zip(old, addresses, strict=True):
        new = pool.node()
        bed.send(events.launch(new))
        wait(lambda new=new: bed.reports(new, "pool-empty", "warning"))
        assert new.tainted(GATE)

        leaving.instance.terminate()

        wait(lambda new=new: not new.tainted(GATE))
        assert address.holder is new.instance
    bed.sweep()
    assert not bed.reports(kind="address-lost")


def test_no_pod_is_bound_before_the_address_is_associated(bed, pool, looked_again):
    node, workload = pool.node(), bed.deployment(replicas=3)
    bed.send(events.launch(node))
    wait(lambda: len(workload.pods) == 3)
    looked_again()

    address = pool.address()

    wait(lambda: len(workload.running_on(node)) == 3)
    assert bed.when("address-associated", address) < bed.when("pod-bound", node)
