"""Which nodes are repaired, how many at once, and which are only reported."""

from bed import events, wait

REQUEST = "node-usher/repair"


def test_no_repair_starts_when_half_of_the_nodes_go_not_ready(bed, power_calls):
    bed.configure(repair={"enabled": True, "not_ready_for": "1s", "max_at_once": 5})
    nodes = [bed.node() for _ in range(6)]
    silent = nodes[:3]
    for node in silent:
        node.sicken()
    wait(lambda: not any(node.ready for node in silent))
    nodes[-1].annotate({REQUEST: "true"})

    wait(lambda: len({r.node for r in bed.sweep().reports if r.kind == "repair-held"}) == 4)
    bed.settle()

    assert not bed.aws.writes()
    assert not any(node.cordoned for node in nodes)
    assert sum("no repair starts" in each["message"] for each in bed.kubernetes.events()) == 4

    nodes[-1].annotate({REQUEST: None})
    for node in silent[1:]:
        node.recover()
    wait(lambda: all(node.ready for node in silent[1:]))
    bed.sweep()
    assert power_calls(silent[0])[:1] == ["Stop"]


def test_spared_nodes_that_are_not_ready_hold_back_a_repair_too(bed, sick_node):
    bed.configure(repair={"enabled": True}, node_selector="trial=yes")
    node, _, _ = sick_node(labels={"trial": "yes"}), sick_node(), bed.node()

    bed.sweep()

    assert not bed.aws.writes()
    assert "2 of 3" in bed.reports(node, "repair-held")[0].message


def test_the_only_node_of_a_cluster_is_repaired_and_only_by_the_sweep(bed, sick_node, sweep_until):
    bed.configure(repair={"enabled": True})
    node = sick_node()

    bed.send(events.launch(node))
    bed.settle()
    assert not bed.aws.writes()

    sweep_until(lambda: node.ready and not node.cordoned)
    assert node.instance.boots == 2


def test_at_most_max_at_once_repairs_run(bed, sick_node, sweep_until):
    bed.configure(repair={"enabled": True, "max_at_once": 2, "max_unhealthy": "100%"})
    nodes = [sick_node() for _ in range(3)]
    for node in nodes:
        node.instance.hangs_when_stopping = True

    for _ in range(3):
        bed.sweep()

    (waiting,) = [node for node in nodes if node.instance.state == "running"]
    first = next(node for node in nodes if node is not waiting)
    first.instance.stop()
    sweep_until(lambda: waiting.instance.state == "stopping")
    assert first.ready


def test_nodes_that_must_not_be_repaired_are_left_as_they_are(bed, sick_node, power_calls):
    bed.configure(repair={"enabled": True, "max_at_once": 20, "max_unhealthy": "100%"})
    contested, stopped = sick_node(), sick_node(annotations={REQUEST: "true"})
    bed.node(contested.instance, name="twin").lose_contact(seconds_ago=600)
    stopped.instance.stop()
    group = bed.group()
    held = sick_node(group=group)
    group.hook("terminate", name="another-tool").begin(held)
    reasons = {
        held: "departing",
        sick_node(spot=True): "cannot be stopped",
        sick_node(root_device="instance-store"): "cannot be stopped",
        sick_node(taints=["ToBeDeletedByClusterAutoscaler=1"]): "departing",
        sick_node(cluster="another"): "no tag of cluster",
        contested: "another Node",
        stopped: "never started",
    }
    sick_node().instance.stop()
    sick_node(annotations={"node-usher/ignore": "true"})
    sick_node(new=True)
    bed.node().lose_contact(seconds_ago=60)
    repairable = sick_node()

    bed.sweep()
    bed.sweep()

    assert power_calls(repairable)[:1] == ["Stop"]
    touched = {each for call in bed.aws.writes() for each in call.parameters["InstanceIds"]}
    assert touched == {repairable.instance.id}
    for node, reason in reasons.items():
        assert any(reason in r.message for r in bed.reports(node, level="warning")), reason


def test_with_repair_off_a_node_that_stays_not_ready_with_volumes_is_reported(bed, sick_node):
    running, hibernated, recent = nodes = [bed.node() for _ in range(3)]
    volumes = {node: bed.volume() for node in nodes}
    for node, volume in volumes.items():
        bed.pod(node, volumes=[volume])
        node.lose_contact(seconds_ago=10 if node is recent else 600)
    hibernated.instance.stop(hibernate=True)
    empty, requested = sick_node(), bed.node(annotations={REQUEST: "true"})

    bed.sweep()
    bed.sweep()

    for node in (running, hibernated):
        assert volumes[node].name in bed.reports(node, "sick-node", "warning")[0].message
        naming = [e for e in bed.kubernetes.events() if volumes[node].name in e["message"]]
        assert len(naming) == 1
    assert not bed.reports(recent, "sick-node")
    assert not bed.reports(empty, "sick-node")
    assert "repair.enabled" in bed.reports(requested, "sick-node")[0].message
    assert not bed.aws.writes()
