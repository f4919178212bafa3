"""`usher status` and `usher explain`."""

from datetime import datetime

from bed import DISRUPTED, GATE, OUT_OF_SERVICE, events, wait


def test_status_lists_the_nodes_in_a_workflow_and_changes_nothing(bed, usher_json):
    bed.configure(arrival={"gates": [{"taint": GATE, "until": ["elastic-ip"]}]})
    quiet, leaving, off = bed.node(), bed.node(), bed.node()
    arriving = bed.node(taints=[f"{GATE}:NoSchedule"])
    pod = bed.pod(leaving, labels={"app": "db"})
    budget = bed.budget({"app": "db"}, min_available=1)
    warning = events.spot_warning(leaving)
    bed.send(warning)
    off.instance.enter("stopped")
    off.lose_contact(seconds_ago=60)
    bed.send(events.state_change(off, "stopped"))
    wait(lambda: off.tainted(OUT_OF_SERVICE) and bed.reports(leaving, "pod-blocked"))
    bed.queue.pause()
    wait(lambda: bed.functions.idle)
    before = bed.writes()

    rows = {row["node"]: row for row in usher_json("status", code=1)["nodes"]}
    table = bed.usher("status").stdout

    assert rows.keys() == {leaving.name, off.name, arriving.name}
    assert rows[off.name]["states"][0]["state"] == "fenced"
    assert rows[arriving.name]["states"][0]["state"] == "arriving"
    assert "elastic-ip" in rows[arriving.name]["waits"][0]
    [state] = rows[leaving.name]["states"]
    assert (state["state"], state["detail"]) == ("draining", "spot-interruption")
    since, deadline = (datetime.fromisoformat(state[key]) for key in ("since", "deadline"))
    assert since == datetime.fromisoformat(warning["time"])
    assert (deadline - since).total_seconds() == 120
    assert pod.name in rows[leaving.name]["waits"][0]
    assert budget in table
    assert quiet.name not in table
    assert bed.writes() == before


def test_status_shows_the_deadline_that_the_functions_go_by(bed, usher_json):
    bed.configure(departure={"timeout": "10m"})
    node = bed.node()
    bed.pod(node, labels={"app": "db"})
    bed.budget({"app": "db"}, min_available=1)
    # The window is hours away, and the drain times out long before it.
    node.instance.schedule(starts_in=5 * 3600)
    bed.sweep()
    blocked = wait(lambda: bed.reports(node, "pod-blocked"))[0].fields

    [row] = usher_json("status", code=1)["nodes"]

    [state] = row["states"]
    since, deadline = (datetime.fromisoformat(state[key]) for key in ("since", "deadline"))
    assert (state["state"], (deadline - since).total_seconds()) == ("draining", 600)
    assert state["deadline"] == blocked["deadline"]
    [shown] = [report for report in row["reports"] if report["kind"] == "pod-blocked"]
    for field in ("pods", "budgets", "deadline"):
        assert shown[field] == blocked[field]


def test_explain_tells_what_is_so_from_what_would_be_done(bed, usher_json):
    node, other = bed.node(), bed.node()
    group = bed.target_group(node, other)
    pod = bed.pod(node)
    action = bed.group().hook("terminate").begin(node)

    told = usher_json("explain", node.instance.id)
    text = bed.usher("explain", f"node/{node.name}").stdout

    assert (told["node"], told["states"]) == (node.name, [])
    for word in (DISRUPTED, group.name, pod.name, action.hook.name):
        assert word in " ".join(told["would"])
        assert word not in " ".join(told["now"])
        assert word in text.partition("The next pass would:")[2]
    assert [row["node"] for row in usher_json("status")["nodes"]] == [node.name]
    assert not bed.writes()
    assert not bed.kubernetes.events()


def test_explain_says_why_a_node_is_left_alone(bed):
    spared = bed.node(annotations={"node-usher/ignore": "true"})
    stranger = bed.instance(cluster="other")

    assert "node-usher/ignore" in bed.usher("explain", spared.name).stdout
    assert "not an instance of cluster" in bed.usher("explain", stranger.id).stdout
    assert bed.usher("explain", "no-such-node").returncode == 2


def test_an_outage_is_not_shown_as_a_quiet_cluster(bed):
    node = bed.node()
    with bed.kubernetes.down():
        for arguments in (["status"], ["explain", node.name], ["drain", node.name]):
            done = bed.usher(*arguments)
            assert (done.returncode, done.stdout) == (3, "")
    bed.aws.faults.deny("ec2:*")

    status = bed.usher("status")

    assert status.returncode == 3
    assert "UnauthorizedOperation" in status.stderr
    assert bed.usher("drain", node.name).returncode == 3
    assert not node.cordoned


def test_names_cannot_steer_the_terminal(bed):
    node = bed.node(tags={"aws:autoscaling:groupName": "web\u009b2J\u202e\nforged"})

    told = bed.usher("explain", node.name).stdout
    refused = bed.usher("explain", "a\x1b[2Jb").stderr

    assert "web 2J  forged" in told
    assert "a [2Jb" in refused
