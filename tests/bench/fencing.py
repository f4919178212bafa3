"""Measures how long a StatefulSet pod with a volume is down after its machine stops.

Usage: scripts/bootstrap.py python tests/bench/fencing.py [--limit SECONDS]
"""

import argparse
import sys
import time
from dataclasses import dataclass

from bed import Bed, binaries, events, wait
from bed.kubernetes.node import Node
from bed.kubernetes.workloads import Workload


@dataclass
class Trial:
    name: str
    node: Node
    workload: Workload
    downtime: float | None = None


def prepare(bed: Bed, name: str) -> Trial:
    node = bed.node()
    return Trial(name, node, bed.stateful_set(node, volumes=[bed.volume()]))


def measure(bed: Bed, limit: float) -> list[Trial]:
    """Both machines stop at once. The functions hear of only one, and no sweep runs."""
    fenced, unfenced = trials = [prepare(bed, "with fencing"), prepare(bed, "without fencing")]
    # In a cluster that is mostly not Ready, the node controller holds back its evictions.
    spares = [bed.node() for _ in range(3)]
    began = time.monotonic()
    fenced.node.instance.stop()
    unfenced.node.instance.stop()
    bed.send(events.state_change(fenced.node, "stopped"))

    while time.monotonic() - began < limit:
        waiting = [trial for trial in trials if trial.downtime is None]
        if not waiting:
            break
        for trial in waiting:
            homes = {pod.node_name for pod in trial.workload.pods if pod.running}
            if homes & {spare.name for spare in spares}:
                trial.downtime = time.monotonic() - began
        time.sleep(0.5)
    wait(lambda: bed.functions.idle)
    return trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, default=480, help="seconds to wait for the pods")
    limit = parser.parse_args().limit
    binaries.folder()
    with Bed() as bed:
        trials = measure(bed, limit)
        for trial in trials:
            if trial.downtime is None:
                state = (
                    "terminating" if all(p.terminating for p in trial.workload.pods) else "bound"
                )
                print(f"{trial.name}: not within {limit:g} s; the pod is still {state}")
            else:
                print(f"{trial.name}: the pod runs elsewhere after {trial.downtime:.1f} s")
        if trials[0].downtime is None or bed.problems():
            sys.exit(f"{bed.story()}\n\nFencing failed.")


if __name__ == "__main__":
    main()
