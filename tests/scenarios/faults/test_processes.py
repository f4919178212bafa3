"""A function may be killed at any line, or frozen while its connections die."""

import time

from bed import DISRUPTED, events, wait

AFTER_A_KILL = 30


def kill_at(bed, faults, stage, action):
    """Kills every function once, before or after a call takes effect. Gives the time of it."""
    times = []

    def kill(_):
        times.append(time.time())
        bed.functions.kill()

    getattr(faults, stage)(action, kill, times=1)
    return times


def test_the_queues_copy_of_a_warning_stands_in_for_a_killed_function(bed):
    node = bed.node()
    pod = bed.pod(node)
    killed = kill_at(bed, bed.kubernetes.faults, "before", "list nodes")
    event = events.spot_warning(node)

    assert bed.start(event).finished().error["errorType"] == "Runtime.Killed"
    assert not node.cordoned
    bed.queue.put(event)

    assert bed.when("cordoned", node) - killed[0] < AFTER_A_KILL
    wait(lambda: pod.gone)


def test_a_warning_is_tried_again_within_thirty_seconds_when_its_follow_up_is_killed(bed):
    node = bed.node()
    targets, pod = bed.target_group(node, bed.node()), bed.pod(node)
    # It dies with the Lease in its hand, and before it could record what it did.
    killed = kill_at(bed, bed.aws.faults, "after", "*:DeregisterTargets")

    bed.send(events.spot_warning(node))

    assert bed.when("pod-evicted", pod) - killed[0] < AFTER_A_KILL
    assert not targets.serves(node)
    assert max(message.receives for message in bed.queue.sent) == 2
    assert not bed.queue.dead_letters


def test_a_drain_keeps_its_order_though_it_is_killed_after_every_kind_of_write(bed, soon):
    bed.queue.visibility_timeout, bed.queue.max_receives = 0.5, 20
    # Without the Lease, no pass has to wait until a dead holder's time is up.
    bed.kubernetes.faults.deny("patch leases")
    node = bed.node()
    bed.target_group(node, bed.node(), delay=0)
    pod = bed.pod(node)
    action = bed.group().hook("terminate").begin(node)
    in_cluster = ["patch nodes", "create pods/eviction"]
    in_aws = ["sqs:SendMessage", "*:DeregisterTargets", "*Heartbeat", "*:CompleteLifecycleAction"]
    kills = [kill_at(bed, bed.kubernetes.faults, "after", each) for each in in_cluster]
    kills += [kill_at(bed, bed.aws.faults, "after", each) for each in in_aws]

    bed.queue.put(events.lifecycle(action))

    soon(lambda: action.completed and all(kills))
    # The pass that completed the hook died before it knew, so another must find the hook closed.
    soon(lambda: len(bed.aws.calls("*:CompleteLifecycleAction")) > 1 or not bed.queue.messages)
    order = [
        bed.when("cordoned", node),
        bed.when("target-deregistered", node),
        bed.when("pod-evicted", pod),
        bed.when("hook-completed", action),
    ]
    assert order == sorted(order)
    assert not bed.queue.dead_letters


def cut_while_frozen(bed):
    sandboxes = bed.functions.sandboxes()
    for sandbox in sandboxes:
        sandbox.freeze()
    bed.kubernetes.server.cut()
    bed.aws.server.cut()
    for sandbox in sandboxes:
        sandbox.thaw()


def test_a_process_that_was_frozen_while_its_connections_were_cut_marks_at_once(bed):
    first, second = bed.node(), bed.node()
    bed.queue.pause()
    bed.send(events.spot_warning(first))

    cut_while_frozen(bed)
    invocation = bed.send(events.spot_warning(second))

    assert not invocation.cold
    assert second.tainted(DISRUPTED)
    assert invocation.queued == 1
    assert not bed.reports(kind="call-failed")


def test_connections_that_died_without_a_word_cost_one_attempt(bed):
    first, second = bed.node(), bed.node()
    bed.queue.pause()
    bed.send(events.spot_warning(first))
    bed.queue.purge()
    bed.queue.resume()
    # As when a NAT has forgotten the connection: the request goes out, and nothing comes back.
    bed.kubernetes.faults.hang(times=1)

    invocation = bed.send(events.spot_warning(second))

    assert not invocation.cold
    assert bed.when("cordoned", second) - invocation.began < 5


def test_a_pass_that_is_frozen_and_cut_off_in_mid_call_goes_on(bed):
    node = bed.node()
    targets, pod = bed.target_group(node, bed.node()), bed.pod(node)
    cuts = [
        faults.after(action, lambda _: cut_while_frozen(bed), times=1)
        for faults, action in [
            (bed.kubernetes.faults, "patch nodes"),
            (bed.aws.faults, "*:DeregisterTargets"),
            (bed.kubernetes.faults, "create pods/eviction"),
        ]
    ]

    bed.send(events.spot_warning(node))

    wait(lambda: pod.gone and bed.reports(node, "drained"))
    assert [cut.hits for cut in cuts] == [1, 1, 1]
    assert node.tainted(DISRUPTED)
    assert not targets.serves(node)
    assert bed.when("target-deregistered", node) < bed.when("pod-evicted", pod)
