"""A spot warning in an account with many target groups, of which few are the cluster's."""

import time
from collections.abc import Iterator, Sequence
from statistics import median

from bed import Bed, events, wait
from bed.aws.elb import TargetGroup
from bed.kubernetes.node import Node
from bed.names import unique
from bench.coming_back import LATENCY
from bench.result import Result, duration
from bench.storm import DEREGISTRATION_DELAY

SIZES, OURS, RUNS = (300, 1000), 20, 3
# The seconds that leaving may take, and the calls that its first seconds may make among 300 groups.
COLD, WARM = 10, 5
CALLS, WINDOW = 60, 10
# The seconds in which ELB's buckets fill again.
REFILL = 6


def crowded(scale: float) -> Iterator[Result]:
    with Bed() as bed:
        for size in SIZES:
            total, ours = max(2, round(size * scale)), max(1, round(OURS * scale))
            runs = [_run(bed, total, ours) for _ in range(RUNS)]
            for index, (state, most) in enumerate((("cold", COLD), ("warm", WARM))):
                times, calls = zip(*(run[index] for run in runs), strict=True)
                name, took = f"Out of {ours} of {total:,} target groups, {state}", median(times)
                notes = [f"all runs: {', '.join(map(duration, times))}; calls: {calls}"]
                yield Result(name, duration(took), "", "", f"≤ {most} s", took <= most, notes)
                if size == SIZES[0]:
                    name, made = f"Calls to ELB in its first {WINDOW} s", max(calls)
                    yield Result(name, str(made), "", "", f"≤ {CALLS}", made <= CALLS)


def _run(bed: Bed, total: int, ours: int) -> list[tuple[float, int]]:
    """One node leaves while nothing is known of the account, and then another."""
    bed.reset()
    first, second, stayer = (bed.adopted_node() for _ in range(3))
    groups = []
    # The last group of the list is ours, so that no lucky order ends the search early.
    for _ in range(ours):
        bed.crowd(total // ours - 1)
        name = unique("k8s-zz")
        groups.append(
            bed.target_group(first, second, stayer, name=name, delay=DEREGISTRATION_DELAY)
        )
    bed.aws.enforce_rate_limits()
    bed.aws.faults.before("*", lambda _: time.sleep(LATENCY))
    return [_leave(bed, node, groups) for node in (first, second)]


def _leave(bed: Bed, node: Node, groups: Sequence[TargetGroup]) -> tuple[float, int]:
    bed.pod(node)
    began = time.time()
    bed.start(events.spot_warning(node))
    wait(lambda: not any(group.serves(node) for group in groups), "every target to leave", 180)
    took = bed.timeline.moments(node, what="target-deregistered")[-1].at - began
    time.sleep(max(0, began + WINDOW - time.time()))
    calls = [it for it in bed.aws.calls("elasticloadbalancing:*", began) if it.at < began + WINDOW]
    node.instance.terminate()
    bed.settle(180)
    time.sleep(REFILL)
    return took, len(calls)
