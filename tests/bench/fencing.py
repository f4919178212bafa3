"""How long a StatefulSet's pod and volume take to move from a machine that is off.

Unlike the other measures, this one runs on the whole bed: with Kubernetes' controllers, and with
the stand-in for the cloud controller, which deletes the Nodes of terminated instances.
"""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass

from bed import INSTANCE_LABEL, Bed, events, wait
from bed.kubernetes.node import Node
from bed.kubernetes.workloads import Workload
from bed.neighbours import cloud_controller
from bench.result import Result

RUNS = 10
TARGET = 30
# How long an instance is `shutting-down` or `stopping`, and how long its events take to arrive.
SHUTDOWN = 3
DELIVERY = 1
CASES = {
    "Terminated while Ready": ("shutting-down", "terminated", True),
    "Terminated while not Ready": ("shutting-down", "terminated", False),
    "Stopped while Ready": ("stopping", "stopped", True),
}


@dataclass
class Trial:
    node: Node
    workload: Workload
    # The state in which its instance is off.
    end: str

    def downtime(self, bed: Bed) -> float | None:
        """From that state until the pod is Ready elsewhere, which it is only with its volume."""
        moments = bed.timeline.moments(what="pod-ready")
        moved = [
            each.at
            for each in moments
            if each.detail == f"{self.workload.name}-0" and self.node.name not in each.identities
        ]
        return moved[0] - bed.when(self.end, self.node) if moved else None


def fencing(runs: int, limit: float) -> Iterator[Result]:
    """A machine that the functions never hear of is the baseline. It is given `limit` seconds."""
    with Bed() as bed:
        for name, (passing, end, is_ready) in CASES.items():
            yield _measure(bed, name, _power_off(bed, runs, passing, end, is_ready), limit)
            assert not (problems := bed.problems()), "\n".join(problems)
            bed.reset()


def _power_off(bed: Bed, runs: int, passing: str, end: str, is_ready: bool) -> list[Trial]:
    """The first trial is the baseline. The others are spread over the cloud controller's period."""
    trials = []
    for _ in range(runs + 1):
        node = bed.node()
        node.label({INSTANCE_LABEL: node.instance.id})
        workload = bed.stateful_set(node, volumes=[bed.volume()], grace=600)
        trials.append(Trial(node, workload, end))
    for trial in trials:
        trial.node.cordon()
    # In a cluster that is mostly not Ready, the node controller holds back its evictions.
    for _ in trials:
        bed.node()
    for index, trial in enumerate(trials):
        if not is_ready:
            trial.node.lose_contact(seconds_ago=60)
        for delay, state in ((0, passing), (SHUTDOWN, end)):
            start = 1 + index * cloud_controller.PERIOD / runs + delay
            _enter_later(bed, trial.node, state, start, is_announced=index > 0)
    return trials


def _enter_later(bed: Bed, node: Node, state: str, delay: float, is_announced: bool) -> None:
    def enter() -> None:
        # A kubelet that lived through the shutdown would let an ordinary drain move the pod.
        node.sicken()
        node.instance.enter(state)
        event = events.state_change(node, state)
        if is_announced:
            bed.aws.world.later(DELIVERY, lambda: bed.start(event))

    bed.aws.world.later(delay, enter)


def _measure(bed: Bed, name: str, trials: list[Trial], limit: float) -> Result:
    began = time.time()
    with contextlib.suppress(AssertionError):
        wait(lambda: all(trial.downtime(bed) for trial in trials), timeout=limit + SHUTDOWN + 1)
    unfenced, *fenced = (trial.downtime(bed) for trial in trials)
    times = sorted(each for each in fenced if each is not None)
    in_time = sum(each <= TARGET for each in times)
    spread = f"{times[0]:.1f} to {times[-1]:.1f} s" if times else "no pod moved"
    waited = time.time() - began - SHUTDOWN - 1
    baseline = f"{unfenced:.0f} s" if unfenced else f"not within {waited:.0f} s"
    has_target = trials[0].end == "terminated"
    return Result(
        f"{name}: the volume is elsewhere",
        f"{spread}; {in_time} of {len(fenced)} within {TARGET} s",
        f"{baseline}, without fencing",
        target=f"all within {TARGET} s" if has_target else "",
        met=in_time == len(fenced) if has_target else None,
    )
