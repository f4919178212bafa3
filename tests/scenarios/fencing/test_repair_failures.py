"""A repair that meets a refusal, a time limit or a person ends, and says so."""

import time

from bed import OUT_OF_SERVICE, holds, wait


def failure(bed, node):
    return " ".join(report.message for report in bed.reports(node, "repair-failed", "warning"))


def test_attempts_end_at_their_time_limit_and_are_counted(bed, sick_node, sweep_until, power_calls):
    limits = {"not_ready_for": "1s", "step_timeout": "5s", "max_attempts": 2}
    bed.configure(repair={"enabled": True, **limits})
    node, _ = sick_node(), bed.node()
    node.sicken(curable=False)

    sweep_until(lambda: any("used up" in r.message for r in bed.reports(node, "sick-node")))

    assert power_calls(node) == ["Stop", "Start"] * 2
    assert "the Node to be Ready" in failure(bed, node)
    wait(lambda: not node.cordoned)


def test_a_refusal_by_ec2_costs_one_attempt(bed, sick_node, power_calls):
    bed.configure(repair={"enabled": True})
    node, _ = sick_node(), bed.node()
    bed.aws.faults.deny("ec2:StopInstances")

    bed.sweep()
    bed.settle()

    assert power_calls(node) == ["Stop"]
    assert len(bed.reports(node, "repair-step")) == 1
    assert "refused" in failure(bed, node)
    assert not node.cordoned


def test_a_stuck_volume_delays_the_start_only_to_the_limit_and_the_fence_stays(bed, sweep_until):
    bed.configure(repair={"enabled": True, "step_timeout": "5s"})
    node, _ = bed.node(), bed.node()
    volume = bed.volume()
    volume.stick()
    bed.pod(node, volumes=[volume])
    node.lose_contact(seconds_ago=600)

    sweep_until(lambda: node.instance.boots == 2 and node.ready)

    assert bed.when("pending", node) - bed.when("stopped", node) >= 5
    assert any(volume.name in report.message for report in bed.reports(node, "fence-stuck"))
    holds(lambda: node.tainted(OUT_OF_SERVICE))


def test_a_repair_that_is_out_of_time_stops_nothing(bed, sick_node):
    bed.configure(repair={"enabled": True, "force_stop_after": "1s", "step_timeout": "1s"})
    node, _ = sick_node(), bed.node()
    bed.queue.pause()
    with bed.aws.faults.throttle("ec2:StopInstances"):
        bed.sweep()
    holds(lambda: node.instance.state == "running", 2.5)
    since = time.time()

    bed.queue.resume()
    bed.settle()

    assert "the instance to stop" in failure(bed, node)
    assert not bed.aws.writes(since)


def test_a_stop_by_a_person_ahead_of_ours_is_not_undone(bed, sick_node, power_calls):
    bed.configure(repair={"enabled": True})
    node, _ = sick_node(), bed.node()
    bed.queue.pause()
    with bed.aws.faults.throttle("ec2:StopInstances"):
        bed.sweep()
    assert node.cordoned

    node.instance.stop()
    bed.queue.resume()

    wait(lambda: failure(bed, node) or "Start" in power_calls(node))
    wait(lambda: node.tainted(OUT_OF_SERVICE))
    bed.sweep()
    bed.settle()
    assert "Start" not in power_calls(node)


def test_a_stop_by_a_person_after_our_start_is_not_undone(bed, sick_node, sweep_until, power_calls):
    bed.configure(repair={"enabled": True})
    node, _ = sick_node(), bed.node()
    node.sicken(curable=False)
    sweep_until(lambda: node.instance.boots == 2 and node.instance.state == "running")

    node.instance.stop()

    sweep_until(lambda: "someone else" in failure(bed, node))
    bed.sweep()
    assert power_calls(node) == ["Stop", "Start"]


def test_turning_repair_off_calls_off_a_repair(bed, sick_node, power_calls):
    bed.configure(repair={"enabled": True})
    node, _ = sick_node(), bed.node()
    bed.queue.pause()
    bed.sweep()
    bed.when("stopped", node)

    bed.configure(repair={"enabled": False})
    bed.queue.resume()
    bed.settle()

    assert "called off" in failure(bed, node)
    assert power_calls(node) == ["Stop"]
