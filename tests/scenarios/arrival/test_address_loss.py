"""A node that loses its address takes no pods until it has another."""

import pytest

from bed import DISRUPTED, GATE, INSTANCE_LABEL, events, holds, wait

SHUT = {f"{GATE}:NoSchedule"}


@pytest.fixture
def serving(bed, pool):
    """A pool member that has come through its gate."""
    node = pool.node(new=False)
    pool.address()
    bed.sweep()
    assert not node.taints
    return node


def take_address_of(bed, node):
    address = node.instance.address
    address.associate(bed.instance(cluster="other"))
    return address


@pytest.mark.parametrize("told_by", ["CloudTrail", "the sweep"])
def test_the_gate_shuts_with_a_warning_and_opens_for_the_next_address(bed, pool, serving, told_by):
    pod = bed.pod(serving)
    lost = take_address_of(bed, serving)

    bed.send(events.address_associated(lost) if told_by == "CloudTrail" else events.schedule())

    (warning, *_) = wait(lambda: bed.reports(serving, "address-lost", "warning"))
    assert lost.ip in warning.message
    assert serving.taints == SHUT
    assert [event["reason"] for event in bed.kubernetes.events()].count("AddressLost") == 1

    replacement = pool.address()
    wait(lambda: not serving.taints)
    assert replacement.holder is serving.instance
    assert pod.running
    bed.settle()


def test_the_invocation_that_learns_of_the_loss_shuts_the_gate_itself(bed, serving):
    holds(lambda: not serving.taints, 2.5, "the association to be too old for a stale read")
    bed.queue.pause()

    invocation = bed.send(events.address_associated(take_address_of(bed, serving)))

    assert serving.taints == SHUT
    assert "address-lost" in [report.kind for report in invocation.reports]


def test_a_pass_that_read_the_addresses_before_an_association_raises_no_alarm(bed, pool):
    node = pool.node()
    pool.address()
    overtaking = bed.aws.faults.after(
        "ec2:DescribeAddresses", lambda _: bed.send(events.launch(node)), times=1
    )

    bed.send(events.launch(node))
    bed.settle()

    assert overtaking.hits
    assert not node.taints
    assert not bed.reports(kind="address-lost")


def test_a_pass_that_read_the_addresses_before_a_loss_does_not_open_the_gate(bed, serving):
    holds(lambda: not serving.taints, 2.5, "the association to be too old for a stale read")
    bed.queue.pause()

    def lose_it(_):
        bed.send(events.address_associated(take_address_of(bed, serving)))

    # The sweep has a label to mend, so its patch meets a conflict and it reads the Node again.
    serving.label({INSTANCE_LABEL: None})
    bed.kubernetes.faults.before("patch nodes", lose_it, times=1)
    bed.sweep()

    assert serving.taints == SHUT


def test_a_disassociation_that_names_nobody_shuts_only_the_node_that_lost(bed, pool):
    loser, keeper = bed.node(taints=[f"{GATE}:NoExecute"]), bed.node(taints=[GATE])
    address = bed.address(on=loser)
    bed.address(on=keeper)
    bed.sweep()
    assert not loser.taints

    address.disassociate()
    bed.send(events.address_disassociated())

    wait(lambda: loser.taints == SHUT)
    assert not keeper.taints
    address.associate(loser)
    wait(lambda: not loser.taints)


def test_a_member_takes_its_own_address_back_if_that_is_free(bed, pool, serving):
    address = serving.instance.address
    for _ in range(30):
        pool.address()

    address.disassociate()
    bed.send(events.address_disassociated())

    bed.settle()
    assert not serving.taints
    assert address.holder is serving.instance
    assert bed.reports(serving, "address-lost", "warning")


def test_a_member_that_came_through_no_gate_is_shut_by_a_taint_of_ours(bed, pool):
    node = pool.node(taints=[], new=False)
    pool.address(on=node)
    bed.sweep()

    bed.send(events.address_associated(take_address_of(bed, node)))
    wait(lambda: node.taints == {"node-usher/no-address:NoSchedule"})

    pool.address()
    wait(lambda: not node.taints)


def test_the_reopening_waits_for_the_gates_other_conditions_with_a_fresh_timeout(bed, pool):
    pool.gate_until("elastic-ip", "status-checks")
    bed.configure(arrival={"timeout": "8s"})
    node, unfit = pool.node(new=False), bed.node(taints=[GATE])
    pool.address()
    bed.sweep()
    wait(lambda: bed.reports(unfit, "gate-timeout"), "the timeout of the first arrival to pass")
    node.instance.system_status = "impaired"
    lost = node.instance.address

    lost.disassociate()
    bed.send(events.address_disassociated())
    assert lost.holder is node.instance
    assert node.taints == SHUT
    node.instance.system_status = "ok"

    wait(lambda: not node.taints)
    assert not bed.reports(node, "gate-timeout")


def test_with_drain_the_pods_move_and_the_node_returns_with_another_address(bed, pool, serving):
    bed.configure(arrival={"on_address_lost": "drain"})
    workload, elsewhere = bed.deployment(serving), bed.node()

    bed.send(events.address_associated(take_address_of(bed, serving)))

    wait(lambda: workload.running_on(elsewhere) and not serving.pods)
    assert f"{DISRUPTED}=address-lost:NoSchedule" in serving.taints
    assert bed.when("tainted", serving, detail=GATE) < bed.when("pod-evicted", serving)

    pool.address()
    wait(lambda: not serving.taints and not serving.cordoned)
    assert not serving.excluded


def test_with_drain_a_loss_that_the_pool_mends_at_once_costs_no_pod(bed, pool, serving):
    bed.configure(arrival={"on_address_lost": "drain"})
    pod, spare = bed.pod(serving), pool.address()

    bed.send(events.address_associated(take_address_of(bed, serving)))
    bed.settle()

    assert spare.holder is serving.instance
    assert pod.running
    assert not serving.taints


def test_with_drain_an_ungated_member_whose_address_was_replaced_is_drained(bed, pool):
    bed.configure(arrival={"on_address_lost": "drain"})
    node = pool.node(taints=[], new=False)
    pool.address(on=node)
    pod = bed.pod(node)
    bed.sweep()

    foreign = bed.address(on=node)
    bed.send(events.address_associated(foreign))

    wait(lambda: pod.gone)
    assert foreign.holder is node.instance


def test_addresses_that_cannot_be_read_are_not_taken_for_lost(bed, serving):
    with bed.aws.faults.deny("ec2:DescribeAddresses") as fault:
        bed.send(events.address_disassociated())
        bed.sweep()

    assert fault.hits
    assert not serving.taints
    assert not bed.reports(kind="address-lost")
