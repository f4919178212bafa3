"""What the functions write for CloudWatch."""

import time
from datetime import datetime

from bed import CLUSTER, GATE, events, wait

POOL = {"pool": "egress"}


def metrics(lines):
    """Each metric's values, read as CloudWatch reads the embedded format."""
    found = {}
    for line in (line for line in lines if "_aws" in line):
        [directive] = line["_aws"]["CloudWatchMetrics"]
        [metric], [dimensions] = directive["Metrics"], directive["Dimensions"]
        assert directive["Namespace"] == "node-usher"
        assert abs(line["_aws"]["Timestamp"] / 1000 - time.time()) < 180
        pool = {"Pool": "pool=egress"} if metric["Name"] == "FreeAddresses" else {}
        assert {key: line[key] for key in dimensions} == {"Cluster": CLUSTER} | pool
        found.setdefault(metric["Name"], []).extend(line[metric["Name"]])
    return found


def test_a_log_line_names_the_instance_the_node_and_the_event(bed, lines):
    node = bed.node()
    event = events.rebalance(node)

    invocation = bed.send(event)

    [line] = wait(lambda: [line for line in lines() if line.get("kind") == "marked"])
    assert (line["instance"], line["node"]) == (node.instance.id, node.name)
    assert (line["event_id"], line["span"]["requestId"]) == (event["id"], invocation.id)
    assert line["level"] == "INFO"


def test_responses_and_logs_name_pods_budgets_groups_and_deadlines_in_fields(bed, lines):
    node, other = bed.node(), bed.node()
    group = bed.target_group(node, other, delay=0)
    pod = bed.pod(node, labels={"app": "db"})
    budget = bed.budget({"app": "db"}, min_available=1)
    warning = events.spot_warning(node)

    bed.send(warning)

    def logged(kind):
        return wait(lambda: [line for line in lines() if line.get("kind") == kind])[0]

    blocked = wait(lambda: bed.reports(node, "pod-blocked"))[0].fields
    assert blocked["pods"] == [f"{pod.namespace}/{pod.name}"]
    assert blocked["budgets"] == [f"{pod.namespace}/{budget}"]
    lead = datetime.fromisoformat(blocked["deadline"]) - datetime.fromisoformat(warning["time"])
    assert lead.total_seconds() == 120
    assert bed.reports(node, "deregistered")[0].fields["target_groups"] == [group.arn]
    line = logged("pod-blocked")
    assert ([line["pods"]], [line["budgets"]]) == (blocked["pods"], blocked["budgets"])
    assert line["deadline"] == blocked["deadline"]
    assert logged("deregistered")["target_groups"] == group.arn


def test_a_higher_log_level_drops_lines_but_no_metrics(bed, lines):
    bed.functions.environment["AWS_LAMBDA_LOG_LEVEL"] = "WARN"
    bed.configure(arrival={"address_pools": [{"address_tags": POOL}]})
    bed.node()
    bed.queue.pause()

    bed.sweep()

    wait(lambda: {"Sweeps", "EmptyPools"} <= metrics(lines()).keys())
    assert {line["level"] for line in lines()} == {"WARN"}
    assert {line["kind"] for line in lines() if "kind" in line} == {"pool-empty"}


def test_a_departure_is_measured_against_its_event_and_deadline(bed, lines):
    early, late = bed.node(), bed.node()
    bed.pod(early)
    bed.pod(late, labels={"app": "db"})
    bed.budget({"app": "db"}, min_available=1)

    bed.send(events.spot_warning(early, ago=20))
    bed.settle()
    found = wait(lambda: "DrainTime" in (found := metrics(lines())) and found)

    [mark], [drain], [margin] = found["TimeToMark"], found["DrainTime"], found["DeadlineMargin"]
    assert 20 <= mark < drain
    assert round(drain + margin) == 120

    bed.send(events.spot_warning(late, ago=125))
    wait(lambda: "MissedDeadlines" in metrics(lines()))
    wait(lambda: metrics(lines())["PodsLeftAtDeadline"] == [0, 1])


def test_an_arrival_and_its_pool_are_measured(bed, lines):
    gates = [{"taint": GATE, "until": ["elastic-ip"]}]
    bed.configure(arrival={"gates": gates, "address_pools": [{"address_tags": POOL}]})
    for _ in range(3):
        bed.address(tags=POOL)
    node = bed.node(new=True, taints=[f"{GATE}:NoSchedule"])

    bed.send(events.launch(node))
    bed.settle()
    bed.sweep()

    found = wait(lambda: "FreeAddresses" in (found := metrics(lines())) and found)
    assert found["FreeAddresses"] == [2]
    [took] = found["TimeToOpenGate"]
    assert 0 < took < time.time() - node.instance.launch_time + 1
