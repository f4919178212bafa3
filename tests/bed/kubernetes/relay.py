"""Passes a write on to the API server, and hangs up there when its own client does."""

import contextlib
import http.client
import queue
import ssl
import threading
from pathlib import Path
from urllib.parse import urlsplit

from bed.background import spawn
from bed.faults import NoAnswerError
from bed.server import Request, Response, has_ended, shut

# How soon the API server learns that a client has left.
TICK = 0.05


class Relay:
    """The API server drops a write whose client leaves while admission webhooks still run."""

    def __init__(self, url: str, authority: Path) -> None:
        self._address = urlsplit(url).netloc
        self._tls = ssl.create_default_context(cafile=authority)
        self._idle: queue.LifoQueue[http.client.HTTPSConnection] = queue.LifoQueue()
        self._waiting: dict[http.client.HTTPSConnection, Request] = {}
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        spawn(self._watch)

    def stop(self) -> None:
        self._stopped.set()

    def send(self, request: Request, headers: dict[str, str]) -> Response:
        """Raises NoAnswerError if the client has hung up before the answer."""
        if request.client_has_left():
            raise NoAnswerError
        connection = self._connection()
        try:
            connection.request(request.method, request.target, request.body or None, headers)
            with self._lock:
                self._waiting[connection] = request
            answer = connection.getresponse()
            response = Response(answer.status, answer.read(), dict(answer.headers))
        except (OSError, http.client.HTTPException) as error:
            with self._lock:
                self._waiting.pop(connection, None)
            connection.close()
            raise NoAnswerError from error
        with self._lock:
            if self._waiting.pop(connection, None):
                self._idle.put(connection)
        return response

    def _connection(self) -> http.client.HTTPSConnection:
        with contextlib.suppress(queue.Empty):
            while True:
                connection = self._idle.get_nowait()
                if connection.sock and not has_ended(connection.sock):
                    return connection
                connection.close()
        return http.client.HTTPSConnection(self._address, context=self._tls, timeout=60)

    def _watch(self) -> None:
        while not self._stopped.wait(TICK):
            with self._lock:
                for connection, request in list(self._waiting.items()):
                    if connection.sock and request.client_has_left():
                        del self._waiting[connection]
                        shut(connection.sock)
