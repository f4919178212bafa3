"""The event source mapping from the queue to `follow-up`, with ReportBatchItemFailures."""

from bed import events
from bed.aws.queue import Queue
from bed.background import spawn
from bed.functions.service import Functions

BATCH_SIZE = 10
# Lambda starts a standard queue's mapping with this many batches at once.
POLLERS = 5


class Pump:
    def __init__(self, queue: Queue, functions: Functions, pollers: int = POLLERS) -> None:
        self._queue, self._functions = queue, functions
        self._pollers = [spawn(self._poll) for _ in range(pollers)]

    def stop(self) -> None:
        """Stops the functions too, since a poller may be waiting for one."""
        self._queue.close()
        self._functions.stop()
        for poller in self._pollers:
            poller.join()

    def _poll(self) -> None:
        while batch := self._queue.receive(BATCH_SIZE):
            invocation = self._functions.start("follow-up", events.sqs(*batch)).finished()
            if invocation.error:
                continue
            failures = invocation.response.get("batchItemFailures") or []
            failed = {each.get("itemIdentifier") for each in failures}
            # An id that is not of the batch fails all of it.
            if failed <= {message.id for message in batch}:
                self._queue.delete([message for message in batch if message.id not in failed])
