"""A sweep that finds nothing to do."""

from collections.abc import Iterator
from statistics import median

from bed import events
from bench.result import Result, compared, duration
from bench.rig import SWEEP_TIMEOUT, Rig
from bench.usage import Usage

TURNS = 5


class Sweeps:
    """The first size that is measured is the baseline of the next."""

    def __init__(self) -> None:
        self._baseline: tuple[str, float] | None = None

    def __call__(self, rig: Rig) -> Iterator[Result]:
        with rig.deployed():
            rig.functions.timeout = SWEEP_TIMEOUT
            rig.send(events.schedule())
            rig.settle()
            usage = Usage(rig)
            answers = [rig.send(events.schedule()) for _ in range(TURNS)]
            notes = usage.lines()
            took = median(each.ended - each.began for each in rig.functions.invocations[-TURNS:])
            verbs = {each.action.split()[0] for each in rig.audit.served()}
        size = len(rig.fleet)
        swept = f"swept {size} Nodes and {size} instances"
        assert all([it["message"] for it in each["reports"]] == [swept] for each in answers)
        assert verbs <= {"get", "list"}, "a quiet sweep wrote to the cluster"
        assert not rig.aws.writes(usage.began), "a quiet sweep wrote to AWS"
        name = f"Quiet sweep, {size:,} Nodes"
        if self._baseline:
            yield compared(name, took, *self._baseline, 12, notes)
        else:
            self._baseline = f"{size:,} Nodes", took
            yield Result(name, duration(took), notes=notes)
