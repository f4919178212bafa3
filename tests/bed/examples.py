"""The world that the events in tests/events are about. Each file is named for its function."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bed.bed import Bed
from bed.kubernetes.node import Node
from bed.names import DISRUPTED, GATE, INSTANCE_LABEL, ROOT


@dataclass(frozen=True)
class Example:
    function: str
    node: Node
    effect: str
    has_had_effect: Callable[[], bool]

    @property
    def file(self) -> Path:
        return ROOT / "tests" / "events" / f"{self.function}.json"

    @property
    def event(self) -> object:
        return json.loads(self.file.read_text())


def populate(bed: Bed) -> list[Example]:
    """Makes the nodes. The sweep's example is last, since it would do the work of others."""
    pool = {"address_tags": {"pool": "egress"}, "instance_tags": {"role": "egress"}}
    gate = {"taint": GATE, "until": ["elastic-ip"]}
    bed.configure(arrival={"gates": [gate], "address_pools": [pool]})
    bed.address(tags=pool["address_tags"])
    workers = bed.group("workers")

    new = bed.node(id=_id(1), taints=[GATE], new=True, tags=pool["instance_tags"])
    addressed = bed.node(id=_id(2), taints=[GATE], new=True)
    spot = bed.node(id=_id(3), spot=True)
    surplus = bed.node(id=_id(4), group=workers)
    steady = bed.node(id=_id(5))

    bed.address(on=addressed)
    targets = bed.target_group(spot, surplus, steady, name="web", delay=2)
    bed.deployment(spot, replicas=2, name="web")
    bed.deployment(surplus, name="api")
    action = workers.hook("terminate", heartbeat_timeout=7200).begin(surplus)
    action.token = "44444444-4444-4444-8444-444444444444"

    return [
        Example(
            "instance-launch",
            new,
            "gets the pool's address, and its gate opens",
            lambda: new.instance.address is not None and not new.tainted(GATE),
        ),
        Example(
            "eip-association",
            addressed,
            "already has an address, so its gate opens",
            lambda: not addressed.tainted(GATE),
        ),
        Example(
            "spot-interruption",
            spot,
            "leaves its target group and loses its pods",
            lambda: spot.cordoned and not targets.serves(spot) and not spot.pods,
        ),
        Example(
            "instance-termination",
            surplus,
            "is drained, and its hook is completed",
            lambda: not surplus.pods and action.completed == "CONTINUE",
        ),
        Example(
            "follow-up",
            new,
            "is avoided after a rebalance recommendation",
            lambda: new.tainted(DISRUPTED),
        ),
        Example("sweep", steady, "is adopted", lambda: INSTANCE_LABEL in steady.labels),
    ]


def _id(digit: int) -> str:
    return f"i-0{str(digit) * 16}"
