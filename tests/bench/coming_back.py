"""How long an instance that comes back takes to be registered with many target groups again."""

import time
from collections.abc import Iterator

from bed import Bed, events, wait
from bed.aws.elb import TargetGroup
from bed.aws.limits import ELB_REGISTRATION
from bed.kubernetes.node import Node
from bench.result import Result, compared
from bench.storm import least_time

GROUPS = 100
# The seconds that each call to AWS takes.
LATENCY = 0.1


def restarted_node(bed: Bed, count: int) -> tuple[Node, list[TargetGroup]]:
    """Makes a node that has left so many groups for a spot warning, and has been started again."""
    node, stayer = bed.node(), bed.node()
    groups = [bed.target_group(node, stayer, delay=0) for _ in range(count)]
    bed.send(events.spot_warning(node, "stop", ago=30))
    wait(lambda: not any(group.serves(node) for group in groups))
    bed.settle()
    node.instance.stop()
    node.instance.start()
    return node, groups


def coming_back(count: int) -> Iterator[Result]:
    with Bed() as bed:
        node, groups = restarted_node(bed, count)
        bed.aws.enforce_rate_limits()
        bed.aws.faults.before("*", lambda _: time.sleep(LATENCY))
        began = time.time()
        bed.start(events.launch(node))
        wait(lambda: all(group.serves(node) for group in groups), "every target to be back", 180)
        took = bed.timeline.moments(what="target-registered")[-1].at - began
        calls = bed.aws.calls("elasticloadbalancing:*", began)
    notes = [f"ELB had {len(calls)} calls, and throttled {sum(bool(it.error) for it in calls)}"]
    least = least_time(count, ELB_REGISTRATION)
    yield compared(f"Back in {count} target groups", took, "the rate limit", least, 2, notes)
