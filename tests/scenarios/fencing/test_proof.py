"""Only EC2's fresh word, with a silent kubelet, is proof that a machine is off."""

import math
import time

import pytest

from bed import OUT_OF_SERVICE, events, wait


def was_fenced(bed, node):
    versions = [*bed.history.versions("nodes", node.name), node.read()]
    return any(t["key"] == OUT_OF_SERVICE for v in versions for t in v["spec"].get("taints", []))


def sets_fence(call):
    return OUT_OF_SERVICE in str(call.body.get("spec", {}).get("taints"))


def test_a_machine_that_is_not_off_is_never_fenced_however_silent(bed, sick_node):
    nodes = {state: sick_node() for state in ("running", "pending", "stopping", "shutting-down")}
    hibernated, off = sick_node(), sick_node()
    for state, node in nodes.items():
        node.instance.enter(state)
    hibernated.instance.stop(hibernate=True)
    off.instance.stop()

    for node in (*nodes.values(), hibernated, off):
        bed.send(events.state_change(node, "stopped"))
    bed.sweep()

    wait(lambda: off.tainted(OUT_OF_SERVICE))
    assert "hibernated" in bed.reports(hibernated, "fence-refused", "warning")[0].message
    assert not [node for node in (*nodes.values(), hibernated) if was_fenced(bed, node)]

    nodes["stopping"].instance.stop()
    wait(lambda: nodes["stopping"].tainted(OUT_OF_SERVICE))


def test_a_late_event_for_a_machine_that_runs_again_changes_nothing(bed):
    node = bed.node(age=20)
    targets, pod = bed.target_group(node, bed.node()), bed.pod(node)
    bed.sweep()
    bed.settle()
    since = time.time()

    for state in ("stopping", "stopped"):
        bed.send(events.state_change(node, state, ago=25))
    bed.settle()

    assert not bed.writes(since)
    assert pod.running
    assert targets.serves(node)


def test_a_kubelet_that_is_alive_overrules_ec2(bed, monkeypatch):
    node = bed.node()
    bed.configure(departure={"timeout": "3s"})
    monkeypatch.setattr(type(node.kubelet), "alive", True)
    node.instance.stop()

    bed.send(events.state_change(node, "stopped", ago=10))

    wait(lambda: bed.reports(node, "fence-refused", "warning"))
    assert not was_fenced(bed, node)


def test_a_start_that_conflicts_with_the_patch_prevents_the_fence(bed, sick_node):
    node = sick_node()
    node.instance.stop()
    raced = []

    def start_first(call):
        if sets_fence(call) and not raced:
            raced.append(call)
            node.sicken(curable=False)
            node.instance.start()
            node.label({"raced": "yes"})

    bed.kubernetes.faults.before("patch nodes", start_first)

    bed.send(events.state_change(node, "stopped"))

    wait(lambda: raced and raced[0].status == 409)
    bed.sweep()
    assert not was_fenced(bed, node)


def test_a_start_just_after_the_patch_lifts_the_fence_without_an_event(bed, sick_node):
    node = sick_node()
    node.instance.stop()
    bed.kubernetes.faults.after(
        "patch nodes", lambda call: sets_fence(call) and node.instance.start()
    )

    bed.send(events.state_change(node, "stopped"))

    bed.when("untainted", node, detail=OUT_OF_SERVICE)
    wait(lambda: node.ready and not node.taints and not node.cordoned)


def test_an_empty_answer_from_ec2_fences_nothing_and_is_reported(bed, sick_node):
    node = sick_node()
    node.instance.stop()
    node.instance.visible_from = math.inf

    bed.send(events.state_change(node, "stopped"))
    bed.settle()
    assert "Region" in bed.reports(node, "instance-unknown", "warning")[0].message
    assert "instance-unknown" in [report.kind for report in bed.sweep().reports]

    (warning,) = [each for each in bed.kubernetes.events() if each["type"] == "Warning"]
    assert "not fenced" in warning["message"]
    assert not was_fenced(bed, node)


@pytest.mark.parametrize(
    ("api", "action", "words"),
    [("aws", "ec2:DescribeInstances", "instances"), ("kubernetes", "get leases", "read a Lease")],
)
def test_a_failed_read_fences_nothing_until_it_succeeds(bed, sick_node, api, action, words):
    node = sick_node()
    node.instance.stop()

    with getattr(bed, api).faults.fail(action):
        for answer in (bed.send(events.state_change(node, "stopped")), bed.sweep()):
            assert any(words in r.message for r in answer.reports if r.kind == "call-failed")
        assert not was_fenced(bed, node)

    wait(lambda: node.tainted(OUT_OF_SERVICE))


@pytest.mark.parametrize(("minor", "fenced"), [("27+", False), ("28+", True)])
def test_fencing_needs_kubernetes_1_28(bed, sick_node, minor, fenced):
    bed.kubernetes.minor_version = minor
    node = sick_node()
    node.instance.stop()

    bed.send(events.state_change(node, "stopped"))
    bed.settle()

    assert node.excluded
    assert was_fenced(bed, node) == fenced
    assert bool(bed.reports(node, "fence-refused")) != fenced
