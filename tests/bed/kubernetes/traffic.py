"""Requests to a workload, sent as a Service would spread them: to its Ready pods in turn."""

import threading
import time
from typing import Self

import urllib3

from bed.background import spawn
from bed.kubernetes.history import History
from bed.kubernetes.objects import is_terminating, readiness
from bed.kubernetes.stand_ins import StandIns
from bed.server import LOOPBACK

PAUSE = 0.05
# The requests end by themselves after this many, if a scenario forgets them.
MOST_REQUESTS = 6000


class Traffic:
    """A context manager. A request fails if no pod is Ready, or the chosen one does not answer."""

    def __init__(self, history: History, stand_ins: StandIns, app: str) -> None:
        # The times of the requests.
        self.served: list[float] = []
        self.failed: list[float] = []
        self._history, self._stand_ins, self._app = history, stand_ins, app
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        self._thread = spawn(self._run)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()

    @property
    def outage(self) -> float:
        """The seconds from the first failed request to the last."""
        return self.failed[-1] - self.failed[0] if self.failed else 0

    def _run(self) -> None:
        for count in range(MOST_REQUESTS):
            ports = self._endpoints()
            is_served = bool(ports) and _answers(ports[count % len(ports)])
            (self.served if is_served else self.failed).append(time.time())
            if self._stopped.wait(PAUSE):
                return

    def _endpoints(self) -> list[int | None]:
        """The port of each Ready pod, or None for one whose process is gone."""
        return [
            self._stand_ins.kubelets[pod["spec"]["nodeName"]].port_of(uid)
            for uid, pod in list(self._history.current["pods"].items())
            if pod["metadata"].get("labels", {}).get("app") == self._app
            and readiness(pod) == "True"
            and not is_terminating(pod)
        ]


def _answers(port: int | None) -> bool:
    if port is None:
        return False
    try:
        with urllib3.HTTPConnectionPool(LOOPBACK, port, timeout=2, retries=False) as pool:
            return pool.request("GET", "/").status == 200
    except urllib3.exceptions.HTTPError:
        return False
