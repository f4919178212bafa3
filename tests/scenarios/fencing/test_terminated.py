"""A terminated machine's volumes move although the cloud controller deletes its Node."""

import json

import pytest

from bed import FINALIZER, INSTANCE_LABEL, OUT_OF_SERVICE, RECORD, events, holds, wait


@pytest.fixture
def database(bed):
    """A node with a StatefulSet's pod and volume, and two spares."""
    node, volume = bed.node(group=bed.group()), bed.volume()
    node.label({INSTANCE_LABEL: node.instance.id})
    workload = bed.stateful_set(node, volumes=[volume], grace=600)
    return node, volume, workload, [bed.node(), bed.node()]


def announce(bed, node, state):
    node.instance.enter(state)
    bed.send(events.state_change(node, state))


def has_moved(workload, spares):
    return any(workload.running_on(spare) for spare in spares)


def test_the_volume_of_a_node_that_was_still_ready_moves_before_the_node_is_not(bed, database):
    node, volume, workload, spares = database
    bed.configure(fencing={"hold_node": False})

    announce(bed, node, "terminated")

    wait(lambda: has_moved(workload, spares))
    assert bed.when("volume-detached", volume, node) < bed.when("node-deleted", node)
    assert not [each for each in bed.history.versions("nodes", node.name) if FINALIZER in str(each)]


def test_a_node_that_was_not_ready_is_kept_until_its_volume_has_moved(bed, database):
    node, volume, workload, spares = database
    node.lose_contact(seconds_ago=60)
    announce(bed, node, "shutting-down")
    assert not node.tainted(OUT_OF_SERVICE)

    # The cloud controller comes before the event.
    bed.queue.pause()
    node.instance.terminate()
    wait(lambda: node.gone or "deletionTimestamp" in node.read()["metadata"])
    bed.send(events.state_change(node, "terminated"))
    bed.queue.resume()

    wait(lambda: has_moved(workload, spares))
    assert bed.when("volume-detached", volume, node) < bed.when("node-deleted", node)


def test_a_repair_keeps_the_node_before_it_terminates_whatever_the_setting(bed, database):
    node, _, workload, spares = database
    bed.configure(repair={"enabled": True}, fencing={"hold_node": False})
    wait(lambda: bed.api.get("leases", node.name, "kube-node-lease"))
    node.lose_contact(seconds_ago=600)
    seen = []
    bed.aws.faults.before("ec2:TerminateInstances", lambda _: seen.extend(node.finalizers))

    bed.sweep()

    wait(lambda: has_moved(workload, spares) and node.gone)
    assert seen == [FINALIZER]


def test_no_finalizer_goes_on_a_node_without_volumes_or_one_that_may_come_back(bed, database):
    stopping, *_, (empty, _) = database

    announce(bed, stopping, "stopping")
    announce(bed, empty, "shutting-down")

    wait(lambda: stopping.cordoned and empty.cordoned)
    assert not stopping.finalizers + empty.finalizers


def test_a_node_that_is_being_deleted_already_is_marked_and_fenced_all_the_same(bed, database):
    node, _, workload, spares = database
    node.patch({"metadata": {"finalizers": ["karpenter.sh/termination"]}})
    bed.api.delete("nodes", node.name)

    announce(bed, node, "terminated")

    wait(lambda: has_moved(workload, spares))
    assert node.finalizers == ["karpenter.sh/termination"]
    assert not bed.reports(kind="call-failed")


@pytest.fixture
def held(bed, database):
    """A Node that has our finalizer, and that no chain looks after."""
    node, volume, *_ = database
    volume.stick()
    bed.queue.pause()
    announce(bed, node, "terminated")
    assert node.finalizers == [FINALIZER]
    bed.queue.purge()
    bed.queue.resume()
    return node


@pytest.mark.parametrize("change", ["none", "fencing-off", "ignored", "unselected", "no-record"])
def test_the_sweep_removes_an_expired_finalizer_whatever_the_settings_say(bed, held, change):
    record = json.loads(held.annotations[RECORD])
    record["finalizer"]["until"] = "2020-01-01T00:00:00Z"
    held.annotate({RECORD: None if change == "no-record" else json.dumps(record)})
    if change == "ignored":
        held.annotate({"node-usher/ignore": "true"})
    bed.configure(
        fencing={"enabled": change != "fencing-off"},
        node_selector="pool=other" if change == "unselected" else "",
    )

    bed.sweep()

    assert not held.finalizers


def test_a_finalizer_stays_while_a_volume_does_and_goes_with_restore_all(bed, held):
    bed.cloud_controller.stop()
    bed.sweep()
    holds(lambda: held.finalizers == [FINALIZER], 2)

    bed.usher("restore", "--all")

    assert not held.finalizers
    bed.sweep()
    assert not held.finalizers


def test_a_spot_instance_that_was_told_to_hibernate_is_never_fenced(bed, sick_node):
    bed.configure(departure={"responses": {"spot_interruption": "avoid"}, "avoid_for": "1s"})
    nodes = {action: sick_node(spot=True) for action in ("hibernate", "stop")}
    for action, node in nodes.items():
        bed.send(events.spot_warning(node, action=action, ago=5))
        # EC2 gives this reason for both.
        node.instance.enter("stopped", "Server.SpotInstanceShutdown")

    bed.sweep()

    wait(lambda: nodes["stop"].tainted(OUT_OF_SERVICE))
    assert not nodes["hibernate"].tainted(OUT_OF_SERVICE)
    assert bed.reports(nodes["hibernate"], "fence-refused")


def test_where_spot_warnings_are_ignored_a_stopped_spot_instance_is_not_fenced(bed, sick_node):
    bed.configure(departure={"responses": {"spot_interruption": "ignore"}})
    node = sick_node(spot=True)
    node.instance.enter("stopped", "Server.SpotInstanceShutdown")

    bed.sweep()

    assert bed.reports(node, "fence-refused")
    assert not node.tainted(OUT_OF_SERVICE)
