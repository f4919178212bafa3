"""The bed's threads. A failure in one is kept, so that it fails the scenario."""

import contextlib
import signal
import threading
import traceback
from collections.abc import Callable, Iterator

_failures: list[str] = []
interrupted = threading.Event()


@contextlib.contextmanager
def failures_kept() -> Iterator[None]:
    """Keeps an exception for `take_failures`, in place of raising it."""
    try:
        yield
    except Exception:
        _failures.append(traceback.format_exc())


def take_failures() -> list[str]:
    """The tracebacks kept since the last call."""
    return [_failures.pop(0) for _ in range(len(_failures))]


def spawn(work: Callable[..., object], *arguments: object) -> threading.Thread:
    """Runs the work in a thread that doesn't keep the process alive."""
    thread = threading.Thread(target=failures_kept()(work), args=arguments, daemon=True)
    thread.start()
    return thread


def unwind_on_signals() -> None:
    """Makes SIGTERM and SIGHUP act as Ctrl-C does, so that the bed stops what it started."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt)


def _interrupt(*_: object) -> None:
    # A signal may come twice, to the process and to its group. The second must not end the cleanup.
    if not interrupted.is_set():
        interrupted.set()
        raise KeyboardInterrupt
