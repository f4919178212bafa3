"""Draining many nodes, up to the last eviction."""

import time
from collections.abc import Iterator

from bed import events
from bench import bare
from bench.result import Result, compared
from bench.rig import Rig
from bench.storm import evicted
from bench.usage import Usage

NODES, PODS = 200, 20
FLOOR_WIDTH = 32
KUBECTLS = 10


def drain(rig: Rig) -> Iterator[Result]:
    doomed = rig.sample(rig.scaled(NODES))

    pods = rig.add_pods(doomed, PODS)
    rig.audit.restart()
    began = bare.loop(rig.plane, bare.Bare.evict, pods, FLOOR_WIDTH)
    floor = evicted(rig, pods) - began

    pods = rig.add_pods(doomed, PODS)
    with rig.deployed():
        warnings = [events.spot_warning(instance) for instance in doomed]
        usage = Usage(rig)
        rig.send_all(warnings)
        ours = evicted(rig, pods) - usage.began
        notes = usage.lines()
        rig.settle()
    assert not rig.api.items("pods")
    rig.unmark(doomed)

    pods = rig.add_pods(doomed, PODS)
    rig.audit.restart()
    began = time.time()
    bare.in_parallel(lambda it: rig.kubectl("drain", it.dns_name, "--force"), doomed, KUBECTLS)
    theirs = evicted(rig, pods) - began
    rig.unmark(doomed, check=False)

    name = f"Drain {len(doomed)} nodes of {PODS} pods"
    yield compared(name, ours, "bare evictions", floor, 1.5, notes)
    yield compared(name, ours, "kubectl drain, ten at a time", theirs, 1)
