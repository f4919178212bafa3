"""What the layer's services share: one lock, the timeline, pages and delayed changes."""

import threading
from collections.abc import Callable

from bed.aws.listing import Pages
from bed.background import failures_kept
from bed.names import Json
from bed.timeline import Timeline

Operations = dict[str, Callable[[Json], Json]]


class World:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.lock = threading.RLock()
        self.pages = Pages()
        self._timers: list[threading.Timer] = []
        self._ended = False

    def later(self, seconds: float, change: Callable[[], object]) -> threading.Timer:
        """Makes the change after a delay, unless the scenario has ended by then."""

        def run() -> None:
            with self.lock, failures_kept():
                if not self._ended:
                    change()

        timer = threading.Timer(seconds, run)
        timer.daemon = True
        self._timers.append(timer)
        timer.start()
        return timer

    def end(self) -> None:
        with self.lock:
            self._ended = True
            for timer in self._timers:
                timer.cancel()
