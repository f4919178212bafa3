"""Waiting for conditions, never for a fixed time."""

import inspect
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Generous, since it is only reached on a failure, and the machine may be compiling meanwhile.
PATIENCE = 45.0
SLOWEST_POLL = 0.15


def wait(condition: Callable[[], T | None], what: str = "", timeout: float = PATIENCE) -> T:
    """Returns the condition's first true value, or fails at the timeout."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what or _source(condition)}")
        time.sleep(pause)
        pause = min(pause * 1.5, SLOWEST_POLL)
    return value


def holds(condition: Callable[[], object], seconds: float = 2.0, what: str = "") -> None:
    """Fails unless the condition stays true for the whole time."""
    __tracebackhide__ = True
    start = time.monotonic()
    while condition():
        if time.monotonic() - start >= seconds:
            return
        time.sleep(SLOWEST_POLL)
    elapsed = time.monotonic() - start
    raise AssertionError(f"false after {elapsed:.1f} s: {what or _source(condition)}")


def _source(condition: Callable[[], object]) -> str:
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)
