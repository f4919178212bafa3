"""Draining many nodes, up to the last eviction."""

import json
import time
from collections.abc import Iterator, Sequence

from bed import events
from bed.aws.instance import Instance
from bench import bare
from bench.result import Result, Run, alternately, compared, memory
from bench.rig import Rig
from bench.storm import evicted
from bench.usage import Usage

NODES, PODS = 200, 20
FLOOR_WIDTH = 32
KUBECTLS = 10
# As many nodes as a pass lists at once, with pods that hold 96 MB in all.
BIG_NODES, BIG_PODS, BIG_POD_BYTES = 16, 30, 200_000


def drain(rig: Rig) -> Iterator[Result]:
    doomed = rig.sample(rig.scaled(NODES))
    ours, floor = alternately(lambda: _ours(rig, doomed), lambda: _floor(rig, doomed))
    name = f"Drain {len(doomed)} nodes of {PODS} pods"
    yield compared(name, ours.took, "bare evictions", floor, 1.5, ours.notes)
    yield compared(name, ours.took, "kubectl drain, ten at a time", _kubectl(rig, doomed), 1)


def big_pods(rig: Rig) -> Iterator[Result]:
    """One follow-up gets all the nodes, in one message."""
    doomed = rig.sample(rig.scaled(BIG_NODES))
    rig.add_pods(doomed, BIG_PODS, padding=BIG_POD_BYTES)
    with rig.deployed():
        rig.aws.queue.put(json.dumps([events.spot_warning(instance) for instance in doomed]))
        rig.settle()
        peak = max(each.peak_memory() for each in rig.functions.sandboxes("follow-up"))
    assert not rig.api.items("pods")
    rig.unmark(doomed)
    name = f"Drain {len(doomed)} nodes of {BIG_PODS} pods of {BIG_POD_BYTES // 1000} KB"
    yield memory(f"{name}: peak memory", peak)


def _floor(rig: Rig, doomed: Sequence[Instance]) -> float:
    pods = rig.add_pods(doomed, PODS)
    rig.audit.restart()
    began = bare.loop(rig.plane, bare.Bare.evict, pods, FLOOR_WIDTH)
    return evicted(rig, pods) - began


def _ours(rig: Rig, doomed: Sequence[Instance]) -> Run:
    pods = rig.add_pods(doomed, PODS)
    with rig.deployed():
        warnings = [events.spot_warning(instance) for instance in doomed]
        usage = Usage(rig)
        rig.send(*warnings)
        run = Run(evicted(rig, pods) - usage.began, usage.lines())
        rig.settle()
    assert not rig.api.items("pods")
    rig.unmark(doomed)
    return run


def _kubectl(rig: Rig, doomed: Sequence[Instance]) -> float:
    pods = rig.add_pods(doomed, PODS)
    rig.audit.restart()
    began = time.time()
    bare.in_parallel(lambda it: rig.kubectl("drain", it.dns_name, "--force"), doomed, KUBECTLS)
    took = evicted(rig, pods) - began
    rig.unmark(doomed, check=False)
    return took
