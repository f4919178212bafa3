"""The course of a repair: stop, fence, clear and start; or terminate and fence."""

import json

from bed import OUT_OF_SERVICE, RECORD, events, wait

REQUEST = "node-usher/repair"


def is_repaired(node):
    return node.instance.boots == 2 and node.ready and not node.taints and not node.cordoned


def assert_power_cycled_in_order(bed, node, pod, volume):
    started = bed.aws.calls("ec2:StartInstances")[0].at
    fenced = bed.when("tainted", node, detail=OUT_OF_SERVICE)
    assert bed.when("cordoned", node) < bed.when("stopping", node)
    assert bed.when("stopped", node) < fenced < bed.when("pod-gone", pod) < started
    assert bed.when("volume-detached", volume) < started


def test_a_sick_node_is_power_cycled_and_a_group_member_is_replaced(bed, sweep_until, power_calls):
    bed.configure(repair={"enabled": True, "max_at_once": 3, "max_unhealthy": "100%"})
    node = bed.node(labels={"team": "a"}, annotations={"note": "kept"})
    owned = [bed.node(group=bed.group()), bed.node(tags={"karpenter.sh/nodepool": "a"}, spot=True)]
    uid, volume = node.read()["metadata"]["uid"], bed.volume()
    sets = [bed.stateful_set(node, volumes=[volume])]
    sets += [bed.stateful_set(each, volumes=[bed.volume()]) for each in owned]
    (pod,) = sets[0].pods
    spare = bed.node()
    targets = bed.target_group(node, spare)
    for each in (node, *owned):
        each.lose_contact(seconds_ago=600)

    sweep_until(lambda: is_repaired(node) and targets.serves(node), "the repair")

    assert_power_cycled_in_order(bed, node, pod, volume)
    assert power_calls(node) == ["Stop", "Start"]
    assert node.read()["metadata"]["uid"] == uid
    assert (node.labels["team"], node.annotations["note"]) == ("a", "kept")
    assert not node.excluded
    wait(lambda: bed.reports(node, "repaired"))
    wait(lambda: all(each.running_on(spare) for each in sets))
    for each in owned:
        assert power_calls(each) == ["Terminate"]
        assert bed.when("tainted", each, detail=OUT_OF_SERVICE) < bed.when("node-deleted", each)
    assert not power_calls(spare)


def test_a_repair_survives_a_kill_after_each_step(bed, sweep_until, power_calls):
    bed.configure(repair={"enabled": True})
    bed.queue.visibility_timeout, bed.queue.max_receives = 3, 50
    node, volume = bed.node(), bed.volume()
    database = bed.stateful_set(node, volumes=[volume])
    (pod,), spare = database.pods, bed.node()
    node.lose_contact(seconds_ago=600)
    killed_after = set()

    def kill_once_after(step):
        if step not in killed_after:
            killed_after.add(step)
            bed.functions.kill()

    def after_patch(call):
        if call.name == node.name:
            record = json.loads(node.annotations.get(RECORD, "{}"))
            run = record.get("repair", {}).get("run", {})
            kill_once_after((run.get("step"), "asked" in run, "fence" in record))

    bed.kubernetes.faults.after("patch nodes", after_patch)
    bed.aws.faults.after("ec2:St*Instances", lambda call: kill_once_after(call.action))

    sweep_until(lambda: is_repaired(node), "the repair", timeout=160)

    assert {"ec2:StopInstances", "ec2:StartInstances"} < killed_after
    steps = {each[0] for each in killed_after if isinstance(each, tuple)}
    assert steps == {"stopping", "clearing", "starting", None}
    assert_power_cycled_in_order(bed, node, pod, volume)
    assert power_calls(node) == ["Stop", "Start"]
    assert database.running_on(spare)


def test_a_ready_node_is_repaired_once_on_request_and_keeps_a_cordon_not_ours(
    bed, sweep_until, power_calls
):
    bed.configure(repair={"enabled": True})
    node, declined = bed.node(), bed.node(annotations={REQUEST: "false"})
    node.cordon()
    node.annotate({REQUEST: "true"})

    bed.sweep()
    bed.when("stopped", node)
    bed.send(events.state_change(node, "stopped"))
    sweep_until(lambda: bed.reports(node, "repaired"))
    bed.sweep()

    assert power_calls(node) == ["Stop", "Start"]
    assert REQUEST not in node.annotations
    assert node.ready
    assert node.cordoned
    assert not power_calls(declined)


def test_an_instance_that_hangs_is_stopped_by_force(bed, sick_node, sweep_until, power_calls):
    bed.configure(repair={"enabled": True, "force_stop_after": "4s"})
    node, _ = sick_node(), bed.node()
    node.instance.hangs_when_stopping = True

    sweep_until(lambda: is_repaired(node), "the repair")

    assert power_calls(node) == ["Stop", "ForceStop", "Start"]
    gentle, forced = bed.aws.calls("ec2:StopInstances")
    assert forced.at - gentle.at > 2
