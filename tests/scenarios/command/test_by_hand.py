"""`usher drain`, `usher restore` and `usher repair`."""

import signal

from bed import DISRUPTED, GATE, OUT_OF_SERVICE, RECORD, events, wait
from bed.names import REGION

REPAIR = "node-usher/repair"


def test_a_drained_node_is_restored_as_it_was(bed):
    node, other = bed.node(taints=["theirs=x:PreferNoSchedule"]), bed.node()
    group = bed.target_group(node, other)
    pod = bed.pod(node)
    before = node.taints

    assert bed.usher("drain", node.name, "--dry-run").returncode == 0
    assert not bed.writes()

    assert bed.usher("drain", node.name).returncode == 0
    assert (pod.gone, node.cordoned, node.excluded, group.serves(node)) == (True, True, True, False)

    written = bed.writes()
    assert "uncordon" in bed.usher("restore", node.name, "--dry-run").stdout
    assert bed.writes() == written

    assert bed.usher("restore", node.name).returncode == 0
    assert (node.cordoned, node.excluded) == (False, False)
    wait(lambda: node.taints == before and group.serves(node))


def test_a_drain_first_says_which_group_a_restore_will_not_register_with(bed):
    node, other = bed.node(), bed.node()
    ours, untagged = bed.target_group(node, other), bed.target_group(node, other, tags={})

    rehearsed = bed.usher("drain", node.name, "--dry-run")
    drained = bed.usher("drain", node.name)
    restored = bed.usher("restore", node.name)

    command = (
        f"`aws elbv2 register-targets --region {REGION} --target-group-arn {untagged.arn}"
        f" --targets Id={node.instance.id},Port={untagged.port}`"
    )
    assert command in drained.stdout.splitlines()[0]
    for done, code in ((rehearsed, 0), (drained, 0), (restored, 1)):
        assert (done.returncode, done.stdout.count(command)) == (code, 1)
        assert ours.arn not in done.stdout
    assert (ours.serves(node), untagged.serves(node)) == (True, False)


def test_a_blocked_drain_can_be_left_and_taken_up_again(bed, start_usher):
    node = bed.node()
    pod = bed.pod(node, labels={"app": "db"})
    budget = bed.budget({"app": "db"}, min_available=1)

    process = start_usher("drain", node.name)
    assert any(budget in line for line in process.stdout)
    process.send_signal(signal.SIGINT)
    assert f"usher restore {node.name}" in process.stdout.read()
    assert process.wait() == 130
    assert node.cordoned
    assert bed.usher("drain", node.name, "--timeout", "2s").returncode == 1
    assert pod.running

    bed.api.delete("poddisruptionbudgets", budget, "default")
    process = start_usher("drain", node.name)
    process.stdout.close()

    assert process.wait() == 0
    assert pod.gone


def test_a_spared_node_is_not_reported_as_drained(bed):
    node = bed.node(annotations={"node-usher/ignore": "true"})

    assert bed.usher("drain", node.name).returncode == 1
    assert not bed.writes()


def test_restoring_all_says_what_stays_and_why(bed, usher_json):
    bed.configure(arrival={"gates": [{"taint": GATE, "until": ["elastic-ip"]}]})
    warned, lost, off = bed.node(taints=[f"{GATE}:NoSchedule"]), bed.node(), bed.node()
    off.instance.enter("stopped")
    off.lose_contact(seconds_ago=60)
    bed.send(events.state_change(off, "stopped"))
    wait(lambda: off.tainted(OUT_OF_SERVICE))
    bed.queue.pause()
    wait(lambda: bed.functions.idle)
    bed.send(events.spot_warning(warned))
    bed.send(events.spot_warning(lost))
    lost.annotate({RECORD: None})
    theirs = bed.node()
    theirs.cordon()

    reports = usher_json("restore", "--all", code=1)["reports"]

    def remarks(node):
        return " ".join(each["message"] for each in reports if each.get("node") == node.name)

    assert (warned.cordoned, warned.tainted(DISRUPTED), warned.tainted(GATE)) == (
        False,
        False,
        True,
    )
    assert (lost.cordoned, lost.tainted(DISRUPTED)) == (True, False)
    assert f"kubectl uncordon {lost.name}" in remarks(lost)
    assert off.tainted(OUT_OF_SERVICE)
    assert f"{OUT_OF_SERVICE}=nodeshutdown:NoExecute stays" in remarks(off)
    assert theirs.cordoned
    assert not remarks(theirs)


def test_default_settings_do_not_undo_what_the_real_ones_did(bed):
    taints = [{"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}]
    bed.configure(pool_taints={"pools": [{"node_labels": {"pool": "gpu"}, "taints": taints}]})
    node = bed.node(labels={"pool": "gpu"})
    bed.sweep()

    refused = bed.usher("drain", node.name, "--cluster", "bed")

    assert refused.returncode == 2
    assert "--config" in refused.stderr
    assert (node.tainted("dedicated"), node.cordoned) == (True, False)


def test_a_repair_that_cannot_happen_leaves_no_request(bed):
    node, spot = bed.node(), bed.node(spot=True)
    refused = bed.usher("repair", node.name)
    assert (refused.returncode, "repair.enabled" in refused.stderr) == (1, True)
    bed.configure(repair={"enabled": True})
    assert REPAIR in bed.usher("repair", node.name, "--dry-run").stdout
    assert not bed.writes()

    refused = bed.usher("repair", spot.name)

    assert (refused.returncode, "cannot be stopped" in refused.stderr) == (1, True)
    assert REPAIR not in spot.annotations


def test_a_repair_waits_for_the_sweep_and_is_followed_to_its_end(bed, start_usher):
    bed.configure(repair={"enabled": True})
    node, reprieved = bed.node(group=bed.group()), bed.node()
    assert bed.usher("repair", reprieved.name).returncode == 0
    assert REPAIR in reprieved.annotations
    assert bed.usher("restore", reprieved.name).returncode == 0
    assert REPAIR not in reprieved.annotations

    process = start_usher("repair", node.name, "--wait")
    assert any("the sweep" in line for line in process.stdout)
    assert not bed.aws.writes()
    bed.sweep()

    assert process.wait(60) == 0
    assert (node.instance.state, reprieved.instance.state) == ("terminated", "running")


def test_a_node_that_nothing_would_replace_is_repaired_by_a_restart(bed, start_usher):
    bed.configure(repair={"enabled": True})
    node = bed.node()
    assert bed.usher("repair", node.name, "--wait", "--timeout", "0s").returncode == 1

    bed.sweep()
    process = start_usher("repair", node.name, "--wait")

    assert process.wait(90) == 0
    assert len(bed.aws.calls("ec2:StopInstances")) == len(bed.aws.calls("ec2:StartInstances")) == 1
    assert (node.ready, REPAIR in node.annotations) == (True, False)


def test_a_rehearsed_restore_shows_that_a_request_would_be_withdrawn(bed):
    node = bed.node()
    bed.sweep()
    node.annotate({REPAIR: "true"})

    assert f"remove annotation {REPAIR}" in bed.usher("restore", node.name, "--dry-run").stdout
    assert REPAIR in node.annotations
