"""The black-box test bed: a real control plane, an emulated AWS and the built functions."""

from bed import events
from bed.bed import Bed
from bed.names import (
    CLUSTER,
    DISRUPTED,
    EXCLUDED,
    FINALIZER,
    GATE,
    INSTANCE_LABEL,
    OUT_OF_SERVICE,
    RECORD,
)
from bed.waiting import holds, wait

__all__ = [
    "CLUSTER",
    "DISRUPTED",
    "EXCLUDED",
    "FINALIZER",
    "GATE",
    "INSTANCE_LABEL",
    "OUT_OF_SERVICE",
    "RECORD",
    "Bed",
    "events",
    "holds",
    "wait",
]
