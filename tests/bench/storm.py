"""A thousand spot warnings at once."""

from collections.abc import Iterator, Sequence

from bed import events, wait
from bed.aws.instance import Instance
from bed.aws.limits import ELB_ALL, ELB_REGISTRATION
from bed.functions.pump import BATCH_SIZE
from bed.kubernetes.objects import is_terminating
from bench import bare
from bench.audit import HUNG_UP
from bench.result import Result, Run, alternately, compared, duration
from bench.rig import CONCURRENCY, Rig
from bench.usage import Usage

WARNINGS = 1000
# As many as mark at once: the function, and follow-ups with ten messages each.
FLOOR_WIDTH = CONCURRENCY + CONCURRENCY * BATCH_SIZE
GROUPS, HOLDING = 200, 50
# AWS's default.
DEREGISTRATION_DELAY = 300


def marks(rig: Rig) -> Iterator[Result]:
    doomed = rig.sample(rig.scaled(WARNINGS))
    ours, floor = alternately(lambda: _storm(rig, doomed), lambda: _floor(rig, doomed))
    name = f"Storm: {len(doomed):,} of {len(rig.fleet):,} Nodes marked"
    yield compared(name, ours.took, "GETs and PATCHes", floor, 2, ours.notes)


def _floor(rig: Rig, doomed: Sequence[Instance]) -> float:
    rig.audit.restart()
    began = bare.loop(rig.plane, bare.Bare.mark, [it.dns_name for it in doomed], FLOOR_WIDTH)
    took = _all_marked(rig, len(doomed)) - began
    rig.unmark(doomed, check=False)
    return took


def _storm(rig: Rig, doomed: Sequence[Instance]) -> Run:
    """Each node has a pod that never ends, so a mark that waited for a drain would never come."""
    pods = rig.add_pods(doomed, 1, grace=30)
    with rig.deployed():
        warnings = [events.spot_warning(instance) for instance in doomed]
        usage = Usage(rig)
        rig.send(*warnings)
        last = evicted(rig, pods) - usage.began
        notes = [*usage.lines(), f"all pods were evicted after {duration(last)}"]
        took = _all_marked(rig, len(doomed)) - usage.began
    assert len(rig.api.items("pods")) == len(pods), "a drain has ended"
    rig.api.delete("pods", namespace="default", gracePeriodSeconds=0)
    rig.unmark(doomed)
    return Run(took, notes)


def balancers(rig: Rig) -> Iterator[Result]:
    total, holding = rig.scaled(GROUPS), rig.scaled(HOLDING)
    least = max(least_time(total + holding, ELB_ALL), least_time(holding, ELB_REGISTRATION))
    throttled: list[float] = []
    ours, _ = alternately(lambda: _leave(rig, total, holding, throttled), lambda: least, 3)
    name = f"Storm: out of {holding} of {total} target groups"
    yield compared(name, ours.took, "the rate limit", least, 2, ours.notes)
    worst = max(throttled)
    yield Result("Its calls that ELB throttled", f"{worst:.0%}", target="< 10%", met=worst < 0.1)


def _leave(rig: Rig, total: int, holding: int, throttled: list[float]) -> Run:
    """Adds the share of the calls that ELB throttled to the list."""
    doomed = rig.sample(rig.scaled(WARNINGS))
    # One healthy target stays, so that no departing node is a group's last.
    stayer = next(instance for instance in rig.fleet if instance not in doomed)
    groups = []
    # Spread evenly up to the last by name, so that no lucky order ends the search early.
    for left in reversed(range(total)):
        name = f"group-{total - left:03}"
        if left % (total // holding) == 0 and left < holding * (total // holding):
            groups.append(rig.target_group(*doomed, stayer, name=name, delay=DEREGISTRATION_DELAY))
        else:
            rig.target_group(stayer, name=name)
    with rig.deployed():
        warnings = [events.spot_warning(instance) for instance in doomed]
        usage = Usage(rig)
        rig.send(*warnings)
        unfinished = list(groups)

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
    throttled.append(1 - served / len(calls))
    return Run(took, [*notes, f"ELB served {served} calls, and throttled {len(calls) - served}"])


def least_time(calls: int, limit: tuple[int, int]) -> float:
    """What a rate limit makes so many calls take. A second, for a trial within the burst."""
    burst, refill = limit
    return max(1, (calls - burst) / refill)


def evicted(rig: Rig, pods: list[str]) -> float:
    """Waits until each pod has been evicted, and returns when the last one was."""

    wait(lambda: rig.audit.evictions() >= len(pods), "as many evictions as pods", 300)

    def times() -> list[float]:
        tries = [it for it in rig.audit.served() if it.action == "create pods/eviction"]
        first = {it.name: it.ended for it in reversed(tries) if it.status == 201}
        unanswered = {it.name: it.ended for it in tries if it.status == HUNG_UP}
        for name in unanswered.keys() - first.keys():
            pod = rig.api.get("pods", name, "default")
            if pod is None or is_terminating(pod):
                first[name] = unanswered[name]
        return list(first.values()) if first.keys() == set(pods) else []

    return max(wait(times, "every pod to be evicted", 300))


def _all_marked(rig: Rig, count: int) -> float:
    wait(lambda: len(rig.audit.first_patches()) == count, "every Node to be marked")
    return max(rig.audit.first_patches().values())
