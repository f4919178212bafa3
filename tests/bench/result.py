"""From times to one row of the benchmark's table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

MEGABYTE = 1 << 20
MEMORY_LIMIT = 128 * MEGABYTE


@dataclass(frozen=True)
class Result:
    measure: str
    figure: str
    baseline: str = ""
    ratio: str = ""
    target: str = ""
    # None where there is no target.
    met: bool | None = None
    notes: Sequence[str] = ()

    def row(self) -> str:
        verdict = {True: "yes", False: "**no**", None: ""}[self.met]
        cells = (self.measure, self.figure, self.baseline, self.ratio, self.target, verdict)
        return f"| {' | '.join(cells)} |"


HEADER = "| Measure | node-usher | Baseline | Ratio | Target | Met |\n|---|---|---|---|---|---|"


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.1f} s"


def compared(
    measure: str, took: float, name: str, baseline: float, most: float, notes: Sequence[str] = ()
) -> Result:
    """A time whose target is at most so many times the baseline."""
    ratio = took / baseline
    against = f"{duration(baseline)}, {name}"
    return Result(
        measure, duration(took), against, f"{ratio:.2f}", f"≤ {most:g}", ratio <= most, notes
    )


def memory(measure: str, peak: int) -> Result:
    figure, target = f"{peak / MEGABYTE:.0f} MB", f"< {MEMORY_LIMIT // MEGABYTE} MB"
    return Result(measure, figure, target=target, met=peak < MEMORY_LIMIT)


@dataclass(frozen=True)
class Run:
    took: float
    notes: Sequence[str]


def alternately(
    ours: Callable[[], Run], floor: Callable[[], float], count: int = 5
) -> tuple[Run, float]:
    """Give the median run of each. They alternate, since a shared machine's speed drifts."""
    floors, runs = zip(*((floor(), ours()) for _ in range(count)), strict=True)
    middle = sorted(runs, key=lambda run: run.took)[count // 2]
    pairs = (
        f"{duration(run.took)} to {duration(it)}" for run, it in zip(runs, floors, strict=True)
    )
    return Run(middle.took, [*middle.notes, f"all runs: {', '.join(pairs)}"]), median(floors)
