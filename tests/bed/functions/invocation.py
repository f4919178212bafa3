"""One invocation of a function, and what came of it."""

import json
import threading
import uuid
from dataclasses import dataclass, field
from typing import Any

from bed.names import Json


@dataclass(frozen=True)
class Report:
    instance: str | None
    node: str | None
    kind: str
    level: str
    message: str
    # The whole report, with its typed fields.
    fields: dict[str, Any] = field(compare=False, repr=False)


class Invocation:
    def __init__(self, function: str, event: Any) -> None:
        self.function = function
        self.payload = event if isinstance(event, bytes) else json.dumps(event).encode()
        self.id = str(uuid.uuid4())
        # When the function was handed the event, its deadline, and when it answered or died.
        self.began = self.deadline = self.ended = 0.0
        self.cold = False
        # The id of the process that ran it.
        self.sandbox = ""
        self.answer: Any = None
        # As Lambda gives it, with `errorType` and `errorMessage`.
        self.error: Json | None = None
        self.output: list[str] = []
        self.done = threading.Event()

    def __repr__(self) -> str:
        result = (self.error or self.answer) if self.done.is_set() else "running"
        return f"{self.function}: {json.dumps(result)}"

    def finished(self) -> "Invocation":
        """Waits for the end, which the deadline guarantees."""
        self.done.wait()
        return self

    @property
    def response(self) -> Json:
        """Waits for the answer, and fails if the invocation did."""
        __tracebackhide__ = True
        if self.finished().error:
            raise AssertionError("\n".join([repr(self), *self.output]))
        response: Json = self.answer
        return response

    @property
    def timed_out(self) -> bool:
        return self.error is not None and self.error.get("errorType") == "Sandbox.Timedout"

    @property
    def outcome(self) -> str:
        return str(self.response["outcome"])

    @property
    def reason(self) -> str | None:
        return self.response.get("reason")

    @property
    def queued(self) -> int:
        return int(self.response["queued"])

    @property
    def reports(self) -> list[Report]:
        return [
            Report(r.get("instance"), r.get("node"), r["kind"], r["level"], r["message"], r)
            for r in self.response.get("reports", [])
        ]
