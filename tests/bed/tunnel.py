"""A forward proxy on loopback, as corporate networks have on the way to a cluster."""

import contextlib
import select
import socket
import socketserver
from typing import Self

from bed.background import spawn
from bed.server import LOOPBACK


class Tunnel:
    """A context manager. It joins every CONNECT to one local port, whatever host is asked for."""

    def __init__(self, port: int) -> None:
        # The head of each request.
        self.requests: list[str] = []
        requests = self.requests

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                with contextlib.suppress(OSError):
                    requests.append(self.request.recv(4096).decode())
                    with socket.create_connection((LOOPBACK, port)) as upstream:
                        self.request.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                        _join(self.request, upstream)

        self._server = socketserver.ThreadingTCPServer((LOOPBACK, 0), Handler)
        self._server.daemon_threads = True
        self.address = f"{LOOPBACK}:{self._server.server_address[1]}"

    def __enter__(self) -> Self:
        spawn(self._server.serve_forever)
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


def _join(one: socket.socket, other: socket.socket) -> None:
    while True:
        for source in select.select([one, other], [], [])[0]:
            data = source.recv(1 << 16)
            if not data:
                return
            (other if source is one else one).sendall(data)
