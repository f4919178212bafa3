"""From one spot warning to its Node's patch, warm and cold. Product and baseline take turns."""

import time
from collections.abc import Iterator
from statistics import median

from bed import DISRUPTED, EXCLUDED, events, wait
from bed.aws.instance import Instance
from bench.bare import Bare
from bench.result import Result, compared, duration
from bench.rig import Rig

WARM_TURNS = 150
COLD_TURNS = 15


def _patched(rig: Rig) -> float:
    return wait(lambda: rig.audit.successes("patch nodes"))[-1].ended


def _turns(rig: Rig, count: int) -> list[Instance]:
    """Spread over the cluster, and over again if it is small."""
    return (rig.sample(min(count, len(rig.fleet))) * count)[:count]


def warm(rig: Rig) -> Iterator[Result]:
    ours, floors, lookups, calls = [], [], [], set()
    with rig.deployed():
        rig.aws.queue.pause()
        bare = Bare(rig.plane)
        for instance in _turns(rig, rig.scaled(WARM_TURNS) + 1):
            rig.audit.restart()
            began = time.time()
            bare.mark(instance.dns_name)
            floors.append(_patched(rig) - began)
            rig.unmark([instance])

            rig.audit.restart()
            invocation = rig.functions.start("spot-interruption", events.spot_warning(instance))
            assert invocation.outcome == "waiting", invocation
            marked = _patched(rig)
            ours.append(marked - invocation.began)
            before = [each for each in rig.audit.served() if invocation.began < each.began < marked]
            lookups.append(before[0].ended - before[0].began)
            aws = [call for call in rig.aws.calls(since=invocation.began) if call.at < marked]
            calls.add((len(before), len(aws)))
            rig.unmark([instance])
        bare.close()
    notes = [
        f"Kubernetes and AWS calls before the mark: {sorted(calls)}",
        f"the API server's median time for the lookup by label: {duration(median(lookups))}",
    ]
    # The first turn opened the connection.
    name = f"Warm mark, {len(rig.fleet):,} Nodes"
    yield compared(name, median(ours[1:]), "GET and PATCH", median(floors[1:]), 2, notes)


def cold(rig: Rig) -> Iterator[Result]:
    ours, theirs = [], []
    for instance in _turns(rig, rig.scaled(COLD_TURNS) + 1):
        name = instance.dns_name
        rig.audit.restart()
        began = time.time()
        rig.kubectl("cordon", name)
        rig.kubectl("taint", "node", name, f"{DISRUPTED}=spot-interruption:NoSchedule")
        rig.kubectl("label", "node", name, f"{EXCLUDED}=true")
        theirs.append(_patched(rig) - began)
        rig.unmark([instance])

        with rig.deployed():
            rig.aws.queue.pause()
            rig.audit.restart()
            began = time.time()
            rig.send(events.spot_warning(instance))
            ours.append(_patched(rig) - began)
        rig.unmark([instance])
    # The first turn filled kubectl's discovery cache, and the page cache for both.
    yield compared("Cold mark", median(ours[1:]), "kubectl, three times", median(theirs[1:]), 0.2)
