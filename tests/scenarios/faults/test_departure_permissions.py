"""Each permission of a departure is missing in turn."""

import pytest

from bed import DISRUPTED, events, wait

# A drain takes no node for empty until this long after its cordon.
SETTLING = 2
HELD_BACK = {
    "get nodes": (),
    "list nodes": (),
    "patch nodes": ("marked",),
    "get leases": (),
    "patch leases": (),
    "list pods": ("evicted", "completed"),
    "create pods/eviction": ("evicted", "completed"),
    "list volumeattachments": ("completed",),
    "ec2:DescribeInstances": ("deregistered", "completed"),
    "elasticloadbalancing:DescribeTargetGroups": ("deregistered", "completed"),
    "elasticloadbalancing:DescribeTargetHealth": ("deregistered", "completed"),
    "elasticloadbalancing:DeregisterTargets": ("deregistered", "completed"),
    "elasticloadbalancing:DescribeTargetGroupAttributes": (),
    "autoscaling:DescribeLifecycleHooks": (),
    "autoscaling:RecordLifecycleActionHeartbeat": (),
    "autoscaling:CompleteLifecycleAction": ("completed",),
}


@pytest.mark.parametrize("permission", HELD_BACK)
def test_a_missing_permission_holds_back_only_the_steps_that_need_it(
    bed, deny, named, soon, looked_again, permission
):
    bed.configure(departure={"load_balancer_wait": "1s"})
    node, spare = bed.node(), bed.node()
    targets, pod = bed.target_group(node, spare, delay=0), bed.pod(node)
    action = bed.group().hook("terminate").begin(node)
    steps = {
        "marked": lambda: node.cordoned and node.tainted(DISRUPTED),
        "deregistered": lambda: not targets.serves(node),
        "evicted": lambda: not pod.running,
        "completed": lambda: action.completed,
    }

    def missing():
        return tuple(step for step, is_done in steps.items() if not is_done())

    with deny(permission):
        began = bed.send(events.lifecycle(action)).ended
        named(permission)
        soon(lambda: set(missing()) <= set(HELD_BACK[permission]), "the other steps")
        if HELD_BACK[permission]:
            looked_again(after=began + SETTLING + 0.5)
            assert missing() == HELD_BACK[permission]

    soon(lambda: not missing(), "every step")
    assert bed.when("pod-gone", pod) < action.ended
    assert bed.when("target-deregistered", node) < action.ended
    assert targets.serves(spare)


def test_a_budget_holds_whether_or_not_it_can_be_read_or_overruled(bed, deny, named, soon):
    bed.grant("force-at-deadline.yaml")
    bed.configure(departure={"force_at_deadline": True})
    early, late = bed.node(), bed.node()
    guarded = {node: bed.pod(node, labels={"app": "guarded"}, grace=30) for node in (early, late)}
    bed.budget({"app": "guarded"}, min_available=2)
    free = bed.pod(early)

    with deny("list poddisruptionbudgets"):
        bed.send(events.spot_warning(early))
        named("list poddisruptionbudgets")
        soon(lambda: free.gone and bed.reports(early, "pod-blocked"))
    with deny("delete pods"):
        bed.send(events.spot_warning(late, ago=100))
        named("delete pods")
        assert guarded[late].running

    soon(lambda: guarded[late].gone)
    assert guarded[early].running


def test_a_volume_whose_claim_cannot_be_read_is_waited_for(bed, deny, named, soon, looked_again):
    node = bed.node()
    bed.daemon_set(node, volumes=[bed.volume()])
    pod = bed.pod(node)
    action = bed.group().hook("terminate").begin(node)

    with deny("get persistentvolumeclaims"):
        began = bed.send(events.lifecycle(action)).ended
        named("get persistentvolumeclaims")
        looked_again(after=began + SETTLING + 0.5)
        assert pod.gone
        assert action.result is None

    soon(lambda: action.completed)


def test_an_instance_is_registered_again_once_that_is_allowed(bed, deny, named, soon):
    node = bed.node()
    targets = bed.target_group(node, bed.node(), delay=0)
    # EC2's times are whole seconds, so the restart must not fall in the warning's own.
    bed.send(events.spot_warning(node, action="stop", ago=5))
    soon(lambda: not targets.serves(node))
    node.instance.stop()
    node.instance.start()
    permissions = [f"elasticloadbalancing:{each}" for each in ("DescribeTags", "RegisterTargets")]
    denials = [deny(each) for each in permissions]

    bed.send(events.launch(node))

    for permission, denial in zip(permissions, denials, strict=True):
        named(permission)
        assert not node.cordoned
        assert not targets.serves(node)
        denial.lift()
    soon(lambda: targets.serves(node))


def test_the_sweep_finds_a_lost_hook_once_it_may_look(bed, deny, named, soon):
    node, other = bed.node(), bed.node()
    action = bed.group().hook("terminate").begin(node)

    with deny("autoscaling:DescribeAutoScalingGroups"):
        bed.sweep()
        named("autoscaling:DescribeAutoScalingGroups")
        assert bed.reports(other, "adopted")
        assert action.result is None

    bed.sweep()
    soon(lambda: action.completed)
    assert not other.cordoned


def test_news_that_cannot_be_told_holds_nothing_back(bed, deny, soon):
    topic = bed.aws.client("sns").create_topic(Name="ops")["TopicArn"]
    bed.configure(notifications={"topic_arn": topic})
    node = bed.node()
    pod = bed.pod(node)

    with deny("create events"), deny("sns:Publish"):
        bed.send(events.spot_warning(node))
        soon(lambda: pod.gone)
        # With Events and the topic closed, the log is the only place to say so.
        for permission in ("create events", "sns:Publish"):
            wait(lambda name=permission: any(name in line for line in bed.functions.output()))

    bed.send(events.spot_warning(bed.node()))
    assert bed.kubernetes.events()
    assert any(call.error is None for call in bed.aws.calls("sns:Publish"))
