"""A doomed node is cordoned, tainted and labelled, and then leaves its target groups."""

import pytest

from bed import DISRUPTED, EXCLUDED, events, wait


def spot_warning(bed, node):
    return events.spot_warning(node)


def reservation_warning(bed, node):
    return events.reservation_warning(node)


def terminate_hook(bed, node):
    return events.lifecycle(bed.group().hook("terminate").begin(node))


def stopping(bed, node):
    node.instance.enter("stopping")
    return events.state_change(node, "stopping")


def shutting_down(bed, node):
    node.instance.enter("shutting-down")
    return events.state_change(node, "shutting-down")


@pytest.mark.parametrize(
    ("cause", "reason"),
    [
        (spot_warning, "spot-interruption"),
        (reservation_warning, "spot-interruption"),
        (stopping, "shutdown"),
        (shutting_down, "shutdown"),
    ],
)
def test_the_event_function_marks_the_node_in_one_patch(bed, cause, reason):
    node = bed.node()
    bed.queue.pause()

    bed.send(cause(bed, node))

    assert node.cordoned
    assert f"{DISRUPTED}={reason}:NoSchedule" in node.taints
    assert node.labels[EXCLUDED] == "true"
    assert [call.action for call in bed.kubernetes.writes() if call.status == 200] == [
        "patch nodes"
    ]
    assert not bed.aws.calls("elasticloadbalancing:*")


def test_a_terminate_hook_marks_the_node_before_it_is_completed(bed):
    node = bed.node()

    bed.send(terminate_hook(bed, node))

    assert bed.when("cordoned", node) < bed.when("hook-completed", node, detail="CONTINUE")
    assert f"{DISRUPTED}=lifecycle-hook:NoSchedule" in node.taints


@pytest.mark.parametrize("cause", [spot_warning, terminate_hook, stopping, shutting_down])
def test_the_instance_leaves_every_group_on_every_port(bed, cause):
    node, other = bed.node(), bed.node()
    web, api = bed.target_group(node, other), bed.target_group(other, port=80, tags={})
    for port in (8080, 8443):
        api.register(node, port)
    bed.target_group(other)
    bed.aws.pages.largest = 1

    bed.send(cause(bed, node))

    wait(lambda: not web.serves(node) and not api.serves(node))
    assert bed.when("labelled", node, detail=EXCLUDED) < bed.when("target-deregistered", node)
    assert not bed.timeline.moments(other, what="target-deregistered")
    assert not other.cordoned


def test_tags_narrow_the_groups(bed):
    bed.configure(load_balancers={"tags": {"team": "web"}})
    node, other = bed.node(), bed.node()
    ours = bed.target_group(node, other, tags={"team": "web"})
    theirs = bed.target_group(node, other, tags={"team": "data"})

    bed.send(events.spot_warning(node))
    bed.settle()

    assert not ours.serves(node)
    assert theirs.serves(node)


def test_a_taint_written_between_the_read_and_the_patch_survives(bed):
    node = bed.node()
    bed.kubernetes.faults.before("patch nodes", lambda _: node.taint("theirs=1"), times=1)

    bed.send(events.spot_warning(node))

    assert node.taints >= {"theirs=1:NoSchedule", f"{DISRUPTED}=spot-interruption:NoSchedule"}
    assert bed.kubernetes.calls("patch nodes")[0].status == 409


def test_a_warning_delivered_again_changes_nothing(bed):
    node = bed.node()
    bed.target_group(node, bed.node())
    warning = events.spot_warning(node)
    bed.send(warning)
    bed.settle()
    before, deregistrations = node.read(), len(bed.aws.writes())

    bed.send(warning)
    bed.settle()

    assert node.read() == before
    assert len(bed.aws.writes()) == deregistrations == 1


def test_without_a_queue_one_invocation_does_it_all(bed):
    bed.without_queue()
    node = bed.node()
    targets, pod = bed.target_group(node, bed.node()), bed.pod(node)

    assert bed.send(events.spot_warning(node)).outcome == "done"

    assert node.cordoned
    assert not targets.serves(node)
    assert pod.gone
    assert not bed.queue.sent
