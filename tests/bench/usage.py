"""Where the time of a measure went: CPU by process, and calls by kind."""

import os
import time
from collections import Counter
from pathlib import Path

from bench.rig import Rig


class Usage:
    """Covers the time from its making to `lines`, and restarts the audit log."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        rig.audit.restart()
        self._cpu, self._machine = self._by_process(), _machine()
        self.began = time.time()

    def lines(self) -> list[str]:
        rig, took = self._rig, time.time() - self.began
        cpu = self._by_process()
        spent = {name: seconds - self._cpu.get(name, 0) for name, seconds in cpu.items()}
        spent["other processes"] = max(0, _machine() - self._machine - sum(spent.values()))
        kubernetes = Counter(
            each.action + (f" ({each.status})" if each.status >= 400 else "")
            for each in rig.audit.served()
        )
        aws = Counter(
            call.action.partition(":")[2] + (f" ({call.error})" if call.error else "")
            for call in rig.aws.calls(since=self.began)
        )
        invocations = Counter(
            each.function + (" (timed out)" if each.timed_out else "")
            for each in list(rig.functions.invocations)
        )
        rig.note_peaks()
        return [
            f"CPU seconds in {took:.1f} s: " + ", ".join(f"{k} {v:.1f}" for k, v in spent.items()),
            f"Kubernetes calls: {_counts(kubernetes)}",
            f"AWS calls: {_counts(aws)}",
            f"invocations: {_counts(invocations)}",
            "peak MB so far: " + ", ".join(f"{k} {v >> 20}" for k, v in rig.peaks.items()),
        ]

    def _by_process(self) -> dict[str, float]:
        cpu = {name: _cpu(self._rig.plane.pid(name)) for name in ("kube-apiserver", "etcd")}
        cpu["emulated AWS and Lambda"] = _cpu(os.getpid())
        for sandbox in self._rig.functions.sandboxes():
            cpu[sandbox.function] = cpu.get(sandbox.function, 0) + _cpu(sandbox.pid)
        return cpu


def _counts(counter: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counter.most_common()) or "none"


def _cpu(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = fields[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _machine() -> float:
    user, nice, system, _, _, irq, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + soft) / os.sysconf("SC_CLK_TCK")
