"""A launch hook of ours holds the instance until its node is fit."""

import pytest

from bed import GATE, events, wait


def completions(bed):
    return bed.aws.calls("autoscaling:CompleteLifecycleAction")


def test_a_node_that_turns_ready_after_several_heartbeat_timeouts_gets_one_continue(bed, pool):
    node = pool.node(ready=False)
    pool.address()
    action = bed.group().hook("launch", heartbeat_timeout=6).begin(node)
    bed.send(events.lifecycle(action))
    bed.send(events.launch(node))
    wait(lambda: action.result or action.heartbeats[-1] > action.began + 3 * 6)
    assert action.result is None

    node.kubelet.ready = True

    wait(lambda: action.result)
    bed.settle()
    bed.sweep()
    assert action.completed == "CONTINUE"
    assert len(completions(bed)) == 1


def test_the_hook_waits_for_the_node_and_then_for_its_gates(bed, pool, looked_again):
    pool.gate_until("elastic-ip", "status-checks")
    instance, address = pool.instance(), pool.address()
    instance.instance_status = "initializing"
    action = bed.group().hook("launch").begin(instance)
    bed.send(events.lifecycle(action))
    wait(lambda: address.holder is instance)
    node = bed.node(instance, taints=[GATE])
    looked_again()
    assert action.result is None

    instance.instance_status = "ok"

    assert bed.when("untainted", node, detail=GATE) < bed.when("hook-completed", action)
    assert action.completed == "CONTINUE"


@pytest.mark.parametrize(
    ("settings", "result"), [({}, "CONTINUE"), ({"on_timeout": "abandon"}, "ABANDON")]
)
def test_at_the_timeout_the_hook_gets_the_configured_result(bed, pool, settings, result):
    bed.configure(arrival={"timeout": "3s", **settings})
    node = bed.node(taints=[GATE], new=True)
    action = bed.group().hook("launch").begin(node)

    bed.send(events.lifecycle(action))

    wait(lambda: action.result)
    assert action.completed == result
    # An event's time is in whole seconds.
    assert action.ended - action.began > 2
    assert node.tainted(GATE)
    wait(lambda: bed.reports(node, "hook-timeout", "warning"))


def test_an_empty_pool_alone_does_not_hold_the_hook(bed, pool):
    old, new = pool.node(taints=[], new=False), pool.node()
    address = pool.address(on=old)
    action = bed.group().hook("launch").begin(new)

    bed.send(events.lifecycle(action))

    wait(lambda: action.completed == "CONTINUE")
    assert new.tainted(GATE)

    old.instance.terminate()
    wait(lambda: not new.tainted(GATE))
    assert address.holder is new.instance


def test_an_empty_pool_does_not_excuse_the_other_conditions(bed, pool, looked_again):
    pool.gate_until("elastic-ip", "status-checks")
    unready, unchecked = pool.node(ready=False), pool.node()
    unchecked.instance.system_status = "initializing"
    hook = bed.group().hook("launch")
    actions = [hook.begin(unready), hook.begin(unchecked)]
    for action in actions:
        bed.send(events.lifecycle(action))
    looked_again()
    assert not completions(bed)

    unready.kubelet.ready, unchecked.instance.system_status = True, "ok"

    wait(lambda: all(action.completed == "CONTINUE" for action in actions))


def test_a_gate_that_is_opened_by_hand_lets_the_hook_go(bed, pool):
    node = bed.node(taints=[GATE], new=True)
    action = bed.group().hook("launch").begin(node)
    bed.send(events.lifecycle(action))
    assert action.result is None

    node.untaint(GATE)

    wait(lambda: action.completed == "CONTINUE")


def test_an_instance_takes_no_address_into_the_warm_pool_and_gets_one_on_its_way_out(bed, pool):
    instance, address, hook = pool.instance(), pool.address(), bed.group().hook("launch")
    warming = hook.begin(instance, destination="WarmPool")

    bed.send(events.launch(instance))
    bed.send(events.lifecycle(warming))

    assert warming.completed == "CONTINUE"
    bed.when("stopped", instance)
    bed.settle()
    bed.sweep()
    assert address.holder is None

    instance.start()
    serving = hook.begin(instance, origin="WarmPool")
    bed.send(events.lifecycle(serving))
    node = bed.node(instance, taints=[GATE])
    wait(lambda: serving.completed == "CONTINUE")
    assert address.holder is instance
    assert not node.taints


def test_no_address_is_given_before_auto_scaling_says_where_the_instance_is_bound(
    bed, pool, looked_again
):
    group, address = bed.group(), pool.address()
    instance = pool.instance(group=group)
    del group.members[instance]
    bed.send(events.launch(instance))
    looked_again()
    assert address.holder is None

    group.add(instance)

    wait(lambda: address.holder is instance)


def test_the_sweep_serves_our_hook_whose_event_was_lost_and_no_other(bed, pool):
    node, group = pool.node(), bed.group()
    pool.address()
    group.hook("launch", name="another-tool")
    ours = group.hook("launch").begin(node)
    (theirs,) = [action for action in group.actions if action is not ours]

    bed.sweep()
    bed.send(events.lifecycle(theirs))

    wait(lambda: ours.completed == "CONTINUE")
    bed.settle()
    assert (theirs.result, theirs.heartbeats) == (None, [])


def test_the_sweep_does_not_time_out_a_node_that_has_just_left_a_running_warm_pool(bed, pool):
    bed.configure(arrival={"on_timeout": "abandon"})
    node = bed.node(new=False, ready=False)
    action = bed.group().hook("launch").begin(node, origin="WarmPool")

    bed.sweep()
    assert action.result is None

    node.kubelet.ready = True
    wait(lambda: action.completed == "CONTINUE")
