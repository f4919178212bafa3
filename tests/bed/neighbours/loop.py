"""What the neighbours share: each looks at the world at a steady pace, in a thread of its own."""

import abc
import threading

from bed.background import failures_kept, spawn


class Loop(abc.ABC):
    def __init__(self, period: float) -> None:
        self._period = period
        self._stopped = threading.Event()
        self._thread = spawn(self._run)

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    @abc.abstractmethod
    def reconcile(self) -> None:
        """Takes one look, and acts on it."""

    def _run(self) -> None:
        while not self._stopped.wait(self._period):
            with failures_kept():
                self.reconcile()
