"""Each permission of signing in, arrival, fencing and repair is missing in turn."""

import json

import pytest

from bed import DISRUPTED, GATE, OUT_OF_SERVICE, RECORD, events

POOL = {"pool": "egress"}


@pytest.mark.parametrize("permission", ["eks:DescribeCluster", "secretsmanager:GetSecretValue"])
def test_an_instance_leaves_its_balancer_without_a_way_into_the_cluster(
    bed, deny, named, soon, permission
):
    bed.sign_in_through_eks()
    if permission.startswith("secretsmanager"):
        text = bed.kubernetes.kubeconfig.read_text()
        secret = bed.aws.client("secretsmanager").create_secret(Name="access", SecretString=text)
        bed.configure(kubernetes={"kubeconfig_secret": secret["ARN"]})
    node = bed.node()
    targets = bed.target_group(node, bed.node())

    with deny(permission):
        bed.send(events.spot_warning(node))
        named(permission)
        soon(lambda: not targets.serves(node))
        assert not bed.reports(node, "drained")

    soon(lambda: node.tainted(DISRUPTED))


@pytest.mark.parametrize(
    ("permission", "gets_address"),
    [
        ("ec2:DescribeInstances", False),
        ("ec2:DescribeAddresses", False),
        ("ec2:AssociateAddress", False),
        ("ec2:DescribeInstanceStatus", True),
        ("autoscaling:DescribeAutoScalingGroups", True),
        # Only an instance that is to serve, and runs no workload yet, gets an address.
        ("autoscaling:DescribeAutoScalingInstances", False),
        ("list pods", False),
    ],
)
def test_a_gate_stays_shut_while_a_permission_is_missing(
    bed, deny, named, soon, looked_again, permission, gets_address
):
    agent = bed.daemon_set(started=False, tolerates=[GATE])
    until = ["elastic-ip", "status-checks", f"daemonset:{agent.namespace}/{agent.name}"]
    bed.configure(
        arrival={
            "gates": [{"taint": GATE, "until": until}],
            "address_pools": [{"address_tags": POOL}],
        },
        pool_taints={"from_group_tags": True},
    )
    node, address = bed.node(taints=[GATE], new=True, group=bed.group()), bed.address(tags=POOL)
    soon(lambda: any(pod.ready for pod in agent.running_on(node)))

    with deny(permission):
        bed.send(events.launch(node))
        named(permission)
        looked_again()
        assert node.tainted(GATE)
        assert (address.holder is node.instance) == gets_address
        assert not bed.reports(kind="pool-empty")

    soon(lambda: not node.tainted(GATE))
    assert address.holder is node.instance


@pytest.mark.parametrize("permission", ["ec2:DescribeInstances", "get leases", "patch nodes"])
def test_no_fence_goes_up_without_its_proof(
    bed, deny, named, looked_again, power_off, fenced, permission
):
    node = bed.node()

    with deny(permission):
        power_off(node)
        named(permission)
        looked_again()
        assert not node.tainted(OUT_OF_SERVICE)
        assert not bed.reports(node, "fenced")

    fenced(node)


@pytest.mark.parametrize("permission", ["ec2:StopInstances", "ec2:TerminateInstances"])
def test_a_repair_that_ec2_refuses_leaves_the_node_as_it_was(bed, deny, named, soon, permission):
    bed.configure(repair={"enabled": True, "max_unhealthy": "100%"})
    node = bed.node(group=bed.group()) if "Terminate" in permission else bed.node()

    def repair():
        node.annotate({"node-usher/repair": "true"})
        bed.sweep()

    with deny(permission):
        repair()
        named(permission)
        soon(lambda: not node.cordoned)
        assert not node.tainted(OUT_OF_SERVICE)
        assert {call.action for call in bed.aws.writes()} == {permission}

    repair()
    assert any(call.error is None for call in bed.aws.calls(permission))


def test_a_stopped_instance_is_started_once_that_is_allowed(bed, deny, named, soon):
    bed.configure(repair={"enabled": True, "max_unhealthy": "100%"})
    node = bed.node()
    soon(lambda: bed.api.get("leases", node.name, "kube-node-lease"))
    node.lose_contact(seconds_ago=600)

    with deny("ec2:StartInstances"):
        bed.sweep()
        named("ec2:StartInstances")
        assert node.tainted(OUT_OF_SERVICE)

    # Skips the pause that a repair makes before it asks EC2 again.
    record = json.loads(node.annotations[RECORD])
    record["repair"]["run"]["asked"] = events.schedule(ago=60)["time"]
    node.annotate({RECORD: json.dumps(record)})
    soon(lambda: node.instance.boots == 2)
