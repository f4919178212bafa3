"""A sweep that finds nothing to do."""

from collections.abc import Iterator
from statistics import median

from bed import events
from bench.result import Result, compared
from bench.rig import SWEEP_TIMEOUT, Rig
from bench.usage import Usage

RUNS = 9


def sweeps(rig: Rig) -> Iterator[Result]:
    """The baseline is a second cluster, a tenth of the size, so that the two can alternate."""
    with Rig(1, rig.etcd) as small:
        small.grow(max(1, len(rig.fleet) // 10))
        with small.deployed(), rig.deployed():
            # The first run starts the processes.
            for each in (small, rig):
                _sweep(each)
            usage = Usage(rig)
            floors, ours = zip(*((_sweep(small), _sweep(rig)) for _ in range(RUNS)), strict=True)
            notes = usage.lines()
            verbs = {each.action.split()[0] for each in rig.audit.served()}
    assert verbs <= {"get", "list"}, "a quiet sweep wrote to the cluster"
    assert not rig.aws.writes(usage.began), "a quiet sweep wrote to AWS"
    name, against = f"Quiet sweep, {len(rig.fleet):,} Nodes", f"{len(small.fleet):,} Nodes"
    yield compared(name, median(ours), against, median(floors), 12, notes)


def _sweep(rig: Rig) -> float:
    rig.functions.timeout = SWEEP_TIMEOUT
    invocation = rig.functions.start("sweep", events.schedule())
    messages, size = [it["message"] for it in invocation.response["reports"]], len(rig.fleet)
    assert messages == [f"swept {size} Nodes and {size} instances"], messages
    return invocation.ended - invocation.began
