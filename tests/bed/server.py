"""A loopback HTTP server that can refuse, cut and ignore connections."""

import contextlib
import random
import select
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any, cast

from bed.background import spawn

LOOPBACK = "127.0.0.1"
# Below the range of outgoing connections, which could take a port before its server binds it.
PORTS = range(15000, 32000)
_offered: set[int] = set()


def free_port() -> int:
    """A port that nothing listens on, for a server that binds it later."""
    while True:
        port = random.SystemRandom().choice(PORTS)
        if port not in _offered:
            with contextlib.suppress(OSError), socket.create_server((LOOPBACK, port)):
                _offered.add(port)
                return port


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes
    connection: socket.socket

    def client_has_left(self) -> bool:
        return has_ended(self.connection)


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


# An answer of None closes the connection without a response.
Answer = Callable[[Request], Response | None]


class Server:
    """Answers each connection in a thread of its own."""

    def __init__(self, answer: Answer, port: int = 0, tls: ssl.SSLContext | None = None) -> None:
        self.port = port
        self._answer = answer
        self._tls = tls
        self._listener: socket.socket | None = None
        self._connections: set[socket.socket] = set()
        self.listen()

    def listen(self) -> None:
        """Accepts connections, on the same port as before."""
        if self._listener is None:
            self._listener = socket.create_server((LOOPBACK, self.port), backlog=1024)
            self.port = self._listener.getsockname()[1]
            self._acceptor = spawn(self._accept, self._listener)

    def close(self) -> None:
        """Refuses new connections and cuts the open ones."""
        if self._listener is not None:
            shut(self._listener)
            self._acceptor.join()
            self._listener.close()
            self._listener = None
        self.cut()

    def cut(self) -> None:
        """Cuts the open connections."""
        for connection in list(self._connections):
            shut(connection)

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # TLS takes the socket over, so a duplicate is kept to cut it by.
                handle = connection.dup()
                self._connections.add(handle)
                spawn(self._serve, connection, handle)

    def _serve(self, connection: socket.socket, handle: socket.socket) -> None:
        try:
            # Clients are killed and connections cut on purpose.
            with contextlib.suppress(OSError):
                if self._tls:
                    connection = self._tls.wrap_socket(connection, server_side=True)
                _Exchange(connection, self._answer)
        finally:
            self._connections.discard(handle)
            handle.close()
            connection.close()


def shut(connection: socket.socket) -> None:
    """Cuts a connection beneath any TLS, which another thread may be reading."""
    with contextlib.suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


def has_ended(connection: socket.socket) -> bool:
    """Whether the other side has closed the connection."""
    poller = select.poll()
    poller.register(connection, select.POLLRDHUP)
    return bool(poller.poll(0))


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def __init__(self, connection: socket.socket, answer: Answer) -> None:
        self._answer = answer
        super().__init__(connection, (LOOPBACK, 0), cast(Any, None))

    def _respond(self) -> None:
        request = Request(self.command, self.path, self.headers, self._body(), self.connection)
        response = self._answer(request)
        if response is None:
            self.close_connection = True
            return
        self.send_response_only(response.status)
        for name, value in response.headers.items():
            if name.lower() not in ("connection", "content-length", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(response.body)))
        self.end_headers()
        self.wfile.write(response.body)

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self._read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while True:
            size = int(self.rfile.readline() or b"0", 16)
            body += self._read(size + 2)[:size]
            if size == 0:
                return body

    def _read(self, size: int) -> bytes:
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionError("the client left in mid-request")
        return data

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _respond  # noqa: N815
