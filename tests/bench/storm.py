"""A thousand spot warnings at once."""

import time
from collections.abc import Iterator

from bed import events, wait
from bed.aws.limits import ELB_ALL, ELB_REGISTRATION
from bench import bare
from bench.result import Result, compared, duration
from bench.rig import CONCURRENCY, Rig
from bench.usage import Usage

WARNINGS = 1000
GROUPS, HOLDING = 200, 50
# AWS's default.
DEREGISTRATION_DELAY = 300


def marks(rig: Rig) -> Iterator[Result]:
    """Each node has a pod that never ends, so a mark that waited for a drain would never come."""
    doomed = rig.sample(rig.scaled(WARNINGS))
    pods = rig.add_pods(doomed, 1, grace=30)

    def floor() -> float:
        rig.audit.restart()
        names = [instance.dns_name for instance in doomed]
        began = bare.loop(rig.plane, bare.Bare.mark, names, CONCURRENCY)
        took = _all_marked(rig, len(doomed)) - began
        rig.unmark(doomed, check=False)
        return took

    def storm(with_follow_ups: bool) -> tuple[float, list[str]]:
        with rig.deployed():
            if not with_follow_ups:
                rig.aws.queue.pause()
            warnings = [events.spot_warning(instance) for instance in doomed]
            usage = Usage(rig)
            rig.send_all(warnings)
            notes = usage.lines()
            took = _all_marked(rig, len(doomed)) - usage.began
            if with_follow_ups:
                last = evicted(rig, pods) - usage.began
                notes.append(f"all pods were evicted after {duration(last)}")
        assert len(rig.api.items("pods")) == len(pods), "a drain has ended"
        rig.unmark(doomed)
        return took, notes

    alone, before, whole, after = storm(False), floor(), storm(True), floor()
    rig.api.delete("pods", namespace="default", gracePeriodSeconds=0)
    floors = f"the floor's two runs: {duration(before)}, {duration(after)}"
    name = f"Storm: {len(doomed):,} of {len(rig.fleet):,} Nodes marked"
    for variant, (took, notes) in (("", whole), (", queue paused", alone)):
        floor_time = (before + after) / 2
        yield compared(name + variant, took, "GETs and PATCHes", floor_time, 3, [*notes, floors])


def balancers(rig: Rig) -> Iterator[Result]:
    doomed = rig.sample(rig.scaled(WARNINGS))
    # One healthy target stays, so that no leaver is a group's last.
    stayer = next(instance for instance in rig.fleet if instance not in doomed)
    total, holding = rig.scaled(GROUPS), rig.scaled(HOLDING)
    groups = [rig.target_group(*doomed, stayer, delay=DEREGISTRATION_DELAY) for _ in range(holding)]
    for _ in range(total - holding):
        rig.target_group(stayer)
    with rig.deployed():
        warnings = [events.spot_warning(instance) for instance in doomed]
        usage = Usage(rig)
        rig.send_all(warnings)
        sent, unfinished = time.time(), list(groups)

        def all_left() -> bool:
            while unfinished and list(unfinished[-1].targets().values()).count("healthy") == 1:
                unfinished.pop()
            return not unfinished

        wait(all_left, "every target to be deregistered", 300)
        notes = usage.lines()
        calls = rig.aws.calls("elasticloadbalancing:*", usage.began)
    took = rig.timeline.moments(what="target-deregistered")[-1].at - usage.began
    assert all(group.serves(stayer) for group in groups)
    rig.aws.elb.groups.clear()
    rig.timeline.clear()
    rig.unmark(doomed)
    served = sum(not call.error for call in calls)
    notes += [
        f"the last warning was handled after {duration(sent - usage.began)}",
        f"ELB served {served} calls, and throttled {len(calls) - served}",
    ]
    least = max(least_time(total + holding, ELB_ALL), least_time(holding, ELB_REGISTRATION))
    name = f"Storm: out of {holding} of {total} target groups"
    yield compared(name, took, "the rate limit", least, 2, notes)


def least_time(calls: int, limit: tuple[int, int]) -> float:
    """What a rate limit makes so many calls take. A second, for a trial within the burst."""
    burst, refill = limit
    return max(1, (calls - burst) / refill)


def evicted(rig: Rig, pods: list[str]) -> float:
    """Waits until each pod has been evicted, and returns when the last one was."""

    def times() -> list[float]:
        # Reading the log takes CPU from what is measured.
        time.sleep(1)
        first = {it.name: it.ended for it in reversed(rig.audit.successes("create pods/eviction"))}
        return list(first.values()) if first.keys() == set(pods) else []

    return max(wait(times, "every pod to be evicted", 300))


def _all_marked(rig: Rig, count: int) -> float:
    wait(lambda: len(rig.audit.first_patches()) == count, "every Node to be marked")
    return max(rig.audit.first_patches().values())
