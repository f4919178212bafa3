"""Each kind of warning gets its response, and the gravest of several counts."""

import math
import time

import pytest

from bed import DISRUPTED, events


def our_taints(node):
    return {taint for taint in node.taints if taint.startswith(DISRUPTED)}


@pytest.mark.parametrize(
    ("response", "effect"),
    [
        ("ignore", None),
        ("avoid", "PreferNoSchedule"),
        ("cordon", "NoSchedule"),
        ("drain", "NoSchedule"),
    ],
)
def test_every_cause_gets_the_configured_response(bed, response, effect):
    causes = ("spot_interruption", "rebalance", "scheduled_maintenance")
    bed.configure(departure={"responses": dict.fromkeys(causes, response)})
    nodes = spot, reserved, at_risk, degraded = [bed.node() for _ in range(4)]
    reasons = ["spot-interruption", "spot-interruption", "rebalance", "scheduled-maintenance"]
    targets = bed.target_group(*nodes, bed.instance(), delay=0)
    pods = [bed.pod(node) for node in nodes]

    bed.send(events.spot_warning(spot))
    bed.send(events.reservation_warning(reserved))
    bed.send(events.rebalance(at_risk))
    bed.send(events.maintenance(degraded.instance.schedule(starts_in=7200)))
    bed.sweep()
    bed.settle()

    for node, pod, reason in zip(nodes, pods, reasons, strict=True):
        assert our_taints(node) == ({f"{DISRUPTED}={reason}:{effect}"} if effect else set())
        assert node.cordoned == (effect == "NoSchedule")
        assert node.excluded == pod.gone == (not targets.serves(node)) == (response == "drain")


def test_avoidance_lapses(bed):
    node = bed.node()
    bed.send(events.rebalance(node, ago=600))
    bed.sweep()
    assert our_taints(node) == {f"{DISRUPTED}=rebalance:PreferNoSchedule"}

    bed.configure(departure={"avoid_for": "9m"})
    bed.sweep()

    assert not our_taints(node)


def test_a_graver_notice_overrides_a_milder_one_in_either_order(bed):
    first, second = bed.node(), bed.node()

    bed.send(events.rebalance(first))
    bed.send(events.spot_warning(first))
    bed.send(events.spot_warning(second))
    bed.send(events.rebalance(second))
    bed.settle()

    for node in (first, second):
        assert our_taints(node) == {f"{DISRUPTED}=spot-interruption:NoSchedule"}
        assert node.cordoned


def test_the_earliest_deadline_wins_in_either_order(bed, reported):
    nodes = [bed.node(), bed.node()]
    pods = [bed.pod(node, linger=math.inf) for node in nodes]

    for node, ages in zip(nodes, [(0, 116), (116, 0)], strict=True):
        for ago in ages:
            bed.send(events.spot_warning(node, ago=ago))

    for node, pod in zip(nodes, pods, strict=True):
        reported(node, "deadline-missed", pod.name)


def test_a_spot_warning_hurries_a_drain_that_had_time(bed, scale_in):
    node = bed.node()
    bed.target_group(node, bed.node(), delay=300)
    pod = bed.pod(node)
    scale_in(node)
    bed.when("target-deregistered", node)
    warned = time.time()

    bed.send(events.spot_warning(node, ago=20))

    assert bed.when("pod-evicted", pod) > warned


def test_a_spot_warning_marks_the_node_while_ec2_is_down_but_waits_to_evict(bed, another_pass):
    node = bed.node()
    targets, pod = bed.target_group(node, bed.node(), delay=0), bed.pod(node, grace=120)
    # The sweep labels the Node, which is how it is found without EC2.
    bed.sweep()

    with bed.aws.faults.deny("ec2:*"):
        bed.send(events.spot_warning(node, "stop"))
        assert node.cordoned
        another_pass()
        assert pod.running
        assert targets.serves(node)

    assert bed.when("target-deregistered", node) < bed.when("pod-evicted", pod)


@pytest.mark.parametrize("ago", [60, 600])
def test_a_warning_from_before_the_latest_start_costs_no_pod_and_no_target(bed, ago):
    node = bed.node(age=30)
    bed.target_group(node, bed.node())
    pod = bed.pod(node)

    bed.send(events.spot_warning(node, "stop", ago=ago))
    bed.settle()

    assert pod.running
    assert not bed.aws.writes()
    assert not (node.cordoned)
    assert not (node.excluded)
    assert not (our_taints(node))
