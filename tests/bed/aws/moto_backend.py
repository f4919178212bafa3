"""moto, in this process, for every service that the layer doesn't keep itself."""

import threading

from moto.moto_api._internal.models import moto_api_backend
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.test import Client

from bed.server import Request, Response


class Moto:
    def __init__(self) -> None:
        self._client = Client(DomainDispatcherApplication(create_backend_app), use_cookies=False)
        self._lock = threading.Lock()
        self._used = False

    def answer(self, request: Request) -> Response:
        with self._lock:
            self._used = True
            answer = self._client.open(
                request.target,
                method=request.method,
                base_url=f"http://{request.headers['Host']}",
                headers=request.headers.items(),
                data=request.body,
            )
        return Response(answer.status_code, answer.get_data(), dict(answer.headers))

    def reset(self) -> None:
        with self._lock:
            if self._used:
                moto_api_backend.reset()
                self._used = False
