"""A gate opens when all its conditions hold, and at no other time."""

import pytest

from bed import GATE, events, wait

AGENT_GATE = "example.com/no-agent"
UNREGISTERED = "karpenter.sh/unregistered"


def gate_until(bed, *conditions, **arrival):
    bed.configure(arrival={"gates": [{"taint": GATE, "until": conditions}], **arrival})


def test_every_effect_of_the_key_goes_and_other_taints_stay(bed):
    gate_until(bed, "node-ready")
    others = {"dedicated=gpu:NoSchedule", f"{GATE}-too:NoExecute"}
    effects = [f"{GATE}=a:NoSchedule", f"{GATE}=b:NoExecute", f"{GATE}:PreferNoSchedule"]
    node = bed.node(taints=[*effects, *others], new=True)

    bed.send(events.launch(node))

    wait(lambda: not node.tainted(GATE))
    assert node.taints == others


def test_each_gate_opens_on_its_own_conditions(bed, looked_again):
    gates = [
        {"taint": GATE, "until": ["elastic-ip", "node-ready"]},
        {"taint": AGENT_GATE, "until": ["status-checks"]},
    ]
    bed.configure(arrival={"gates": gates})
    node = bed.node(taints=[GATE, AGENT_GATE], new=True, ready=False)
    bed.address(on=node)

    bed.send(events.launch(node))
    wait(lambda: not node.tainted(AGENT_GATE))
    looked_again()
    assert node.tainted(GATE)

    node.kubelet.ready = True
    wait(lambda: not node.tainted(GATE))


def test_status_checks_means_both_of_them(bed, looked_again):
    gate_until(bed, "status-checks")
    node = bed.node(taints=[GATE], new=True)
    instance = node.instance
    instance.instance_status = "initializing"
    bed.send(events.launch(node))
    looked_again()
    instance.system_status, instance.instance_status = "impaired", "ok"
    looked_again()
    assert node.tainted(GATE)

    instance.system_status = "ok"

    wait(lambda: not node.tainted(GATE))


def test_a_daemonset_gate_waits_for_that_daemonsets_ready_pod_on_this_node(bed, looked_again):
    gate_until(bed, "daemonset:agents/proxy")
    node, other = bed.node(taints=[GATE], new=True), bed.node()
    agent = bed.daemon_set(node, name="proxy", namespace="agents", tolerates=[GATE], ready=False)
    bed.daemon_set(node, name="proxy", tolerates=[GATE])
    bed.daemon_set(node, name="logs", namespace="agents", tolerates=[GATE])
    wait(lambda: agent.running_on(other))[0].set_ready()
    bed.send(events.launch(node))
    looked_again()
    assert node.tainted(GATE)

    agent.running_on(node)[0].set_ready()

    wait(lambda: not node.tainted(GATE))


def test_node_reports_address_waits_for_the_elastic_ip_in_the_nodes_status(bed, looked_again):
    gate_until(bed, "node-reports-address")
    node = bed.node(taints=[GATE], new=True, public_ip=True)
    bed.send(events.launch(node))
    looked_again()
    node.kubelet.reports_public_ip = False
    bed.address(on=node)
    looked_again()
    assert node.tainted(GATE)

    node.kubelet.reports_public_ip = True

    wait(lambda: not node.tainted(GATE))


def test_a_gate_opens_within_three_seconds_of_its_last_condition(bed, looked_again):
    gate_until(bed, "node-ready", "elastic-ip")
    node = bed.node(taints=[GATE], new=True)
    bed.send(events.launch(node))
    looked_again()
    # The worst moment: just after a pass has looked.
    bed.aws.faults.after("ec2:DescribeAddresses", lambda _: bed.address(on=node), times=1)

    delay = bed.when("untainted", node, detail=GATE) - bed.when("address-associated", node)

    assert 0 < delay < 3


def test_a_node_that_never_carried_the_taint_is_not_gated(bed):
    gate_until(bed, "elastic-ip")
    node = bed.node(new=True)
    address = bed.address(on=node)
    bed.send(events.launch(node))
    bed.settle()

    address.disassociate()
    bed.sweep()

    assert not node.taints
    assert not bed.reports(level="warning")


def test_after_the_timeout_the_gate_stays_shut_until_a_sweep_finds_it_fit(bed):
    gate_until(bed, "elastic-ip", timeout="3s")
    node = bed.node(taints=[GATE], new=True)

    bed.send(events.launch(node))
    bed.settle()
    bed.sweep()

    assert node.tainted(GATE)
    (warning,) = [event for event in bed.kubernetes.events() if event["type"] == "Warning"]
    assert warning["reason"] == "GateTimeout"
    assert "elastic-ip" in bed.reports(node, "gate-timeout")[0].message

    bed.address(on=node)
    bed.sweep()
    assert not node.tainted(GATE)


@pytest.mark.parametrize(
    "call", ["ec2:DescribeAddresses", "ec2:DescribeInstances", "ec2:DescribeInstanceStatus"]
)
def test_a_condition_that_cannot_be_read_does_not_hold(bed, call):
    gate_until(bed, "elastic-ip", "status-checks")
    node = bed.node(taints=[GATE], new=True)
    bed.address(on=node)

    with bed.aws.faults.deny(call) as fault:
        bed.send(events.launch(node))
        assert fault.hits
        assert node.tainted(GATE)

    wait(lambda: not node.tainted(GATE))


def test_the_gate_ends_open_though_karpenter_puts_the_taint_back(bed, looked_again):
    gate_until(bed, "node-ready")
    node = bed.node(taints=[GATE, f"{UNREGISTERED}:NoExecute"], new=True)
    bed.send(events.launch(node))
    looked_again()

    node.taint(GATE)
    node.untaint(UNREGISTERED)

    wait(lambda: not node.taints)
    bed.settle()


def test_a_taint_that_karpenter_adds_only_as_it_registers_the_node_needs_no_sweep(bed):
    gate_until(bed, "node-ready")
    node = bed.node(taints=[f"{UNREGISTERED}:NoExecute"], new=True)
    bed.send(events.launch(node))

    node.taint(GATE)
    node.untaint(UNREGISTERED)

    wait(lambda: not node.taints)


def test_a_spot_warning_keeps_a_shut_gate_shut(bed, pool):
    node = pool.node(spot=True, age=30)
    bed.send(events.launch(node))
    bed.send(events.spot_warning(node))
    assert node.cordoned

    address = pool.address()
    bed.sweep()
    assert address.holder is None

    address.associate(node)
    bed.send(events.address_associated(address))
    bed.sweep()
    assert node.tainted(GATE)


def test_a_spot_warning_that_overtakes_the_opening_patch_wins(bed):
    gate_until(bed, "node-ready")
    node = bed.node(taints=[GATE], age=30, spot=True)
    race = bed.kubernetes.faults.before(
        "patch nodes", lambda _: bed.send(events.spot_warning(node)), times=1
    )

    bed.send(events.launch(node))
    bed.sweep()

    assert race.hits
    assert node.cordoned
    assert node.tainted(GATE)
