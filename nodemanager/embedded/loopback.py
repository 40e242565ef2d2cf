"""A quiet WSGI server on a free loopback port that leaves no thread behind."""

import socket
import threading
from contextlib import suppress
from socketserver import TCPServer
from typing import Any
from weakref import WeakSet
from wsgiref.types import WSGIApplication

from werkzeug.serving import ThreadedWSGIServer, WSGIRequestHandler

_STOP_CHECK_SECONDS = 0.02


class _QuietHandler(WSGIRequestHandler):
    def log(self, type: str, message: str, *args: Any) -> None:
        """Say nothing: the address of a GET holds its user data."""


class LoopbackServer(ThreadedWSGIServer):
    daemon_threads = False  # so that closing waits for them

    def __init__(self, app: WSGIApplication) -> None:
        super().__init__("127.0.0.1", 0, app, handler=_QuietHandler)
        self.url = f"http://127.0.0.1:{self.port}"
        self._connections: WeakSet[socket.socket] = WeakSet()
        self._thread = threading.Thread(target=self._serve, name="embedded-cloud", daemon=True)
        self._thread.start()

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's adds a reverse look-up, which can stall a machine that is offline

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def close(self) -> None:
        self.shutdown()
        for connection in list(self._connections):
            with suppress(OSError):  # closed already
                connection.shutdown(socket.SHUT_RD)  # frees a thread that waits on a silent client
        self._thread.join()

    def _serve(self) -> None:
        self.serve_forever(_STOP_CHECK_SECONDS)  # werkzeug's closes the socket and joins the threads as it ends
