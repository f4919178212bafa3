"""With `load_balancers.classic`, a Classic Load Balancer is treated like a target group."""

import math

import pytest

from bed import events, wait

TEAM = {"team": "web"}


@pytest.fixture(autouse=True)
def classic(bed):
    bed.configure(load_balancers={"classic": True})


@pytest.mark.parametrize("tags", [None, {}], ids=["of a Service", "made by hand"])
def test_connections_drain_before_pods_go_and_the_hook_ends(bed, scale_in, tags):
    node, stayer = bed.node(), bed.node()
    balancer = bed.classic_balancer(node, stayer, delay=3, tags=tags)
    group, pod = bed.target_group(node, stayer, delay=0), bed.pod(node)

    action = scale_in(node)

    assert bed.when("target-drained", balancer) < bed.when("pod-evicted", pod)
    bed.when("hook-completed", action)
    assert balancer.registered() == [stayer.instance.id]
    assert not group.serves(node)


def test_a_node_that_the_cloud_controller_took_out_first_is_waited_for(bed):
    node = bed.node()
    balancer, pod = bed.classic_balancer(node, bed.node(), delay=4), bed.pod(node)
    balancer.remove(node.instance.id, balancer.port)

    bed.send(events.spot_warning(node))

    assert bed.when("target-drained", balancer) < bed.when("pod-evicted", pod)
    assert not bed.aws.writes()


def test_the_only_instance_in_service_stays_while_its_pod_does(bed, scale_in, reported):
    node, other = bed.node(), bed.node()
    balancer = bed.classic_balancer(node)
    balancer.register(other, health="unhealthy")
    bed.pod(node, linger=math.inf)

    scale_in(node)

    reported(node, "last-target", balancer.name)
    assert balancer.serves(node)
    balancer.register(other)
    wait(lambda: not balancer.serves(node))


def test_a_restore_registers_with_the_clusters_and_gives_the_command_for_the_others(bed):
    node, stayer = bed.node(), bed.node()
    ours, hand_made = (bed.classic_balancer(node, stayer, tags=it) for it in (None, {}))
    deleted = bed.classic_balancer(node, stayer)
    command = f"--load-balancer-name {hand_made.name} --instances {node.instance.id}"

    assert command in bed.usher("drain", node.name).stdout
    assert not any(each.serves(node) for each in (ours, hand_made, deleted))
    del bed.aws.classic.balancers[deleted.name]
    restored = bed.usher("restore", node.name)

    assert command in restored.stdout
    assert ours.serves(node)
    assert not hand_made.serves(node)


def test_only_those_with_the_configured_tags_are_touched(bed):
    bed.configure(load_balancers={"tags": TEAM})
    node, stayer = bed.node(), bed.node()
    tagged, other = (bed.classic_balancer(node, stayer, tags=it) for it in (TEAM, None))

    bed.send(events.spot_warning(node))
    bed.settle()

    assert not tagged.serves(node)
    assert other.serves(node)


def test_others_load_balancers_cost_only_their_tags(bed):
    node, stranger = bed.node(), bed.instance(cluster="other")
    for _ in range(21):
        bed.classic_balancer(stranger, tags={})

    bed.send(events.spot_warning(node))
    bed.settle()

    made = [call.action.partition(":")[2] for call in bed.aws.calls() if call.is_classic]
    assert made == ["DescribeLoadBalancers", "DescribeTags", "DescribeTags"]


def test_a_list_that_is_denied_keeps_no_target_group_and_is_not_taken_for_empty(bed, scale_in):
    node, stayer = bed.node(), bed.node()
    balancer, group = bed.classic_balancer(node, stayer), bed.target_group(node, stayer)

    with bed.aws.faults.deny("*:DescribeLoadBalancers"):
        action = scale_in(node)
        bed.send(events.spot_warning(node))
        bed.when("target-drained", group)
        wait(lambda: bed.reports(node, "drained"))

    assert bed.when("target-drained", balancer) < bed.when("hook-completed", action)


def test_a_dry_run_names_it_and_leaves_it_alone(bed):
    bed.configure(dry_run=True)
    node = bed.node()
    balancer = bed.classic_balancer(node, bed.node())

    shown = bed.usher("drain", node.name).stdout

    assert f"deregister from {balancer.name}" in shown
    assert not bed.writes()


def test_with_the_setting_off_no_call_goes_to_their_api(bed):
    bed.configure(load_balancers={"classic": False})
    node = bed.node()
    balancer, pod = bed.classic_balancer(node, bed.node()), bed.pod(node)

    bed.send(events.spot_warning(node))

    wait(lambda: pod.gone)
    assert balancer.serves(node)
    assert not [call for call in bed.aws.calls() if call.is_classic]
