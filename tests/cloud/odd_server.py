"""A loopback server that gives the replies which moto never would, and keeps what it was sent."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

NAMESPACE = "http://ec2.amazonaws.com/doc/2016-11-15/"


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def params(self):
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))


class OddServer(ThreadingHTTPServer):
    """Replies are `(status, text)` or functions of the handler. They go out in turn, and the last one repeats."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = []
        self.received = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        server.received.append(Received(self.path, dict(self.headers), body))
        reply = server.replies.pop(0) if len(server.replies) > 1 else server.replies[0]
        with suppress(ConnectionError):
            reply(self) if callable(reply) else self.answer(*reply)

    def answer(self, status, text, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(text.encode()), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def result(action, inside, namespace=NAMESPACE):
    return 200, f'<?xml version="1.0"?>\n<{action}Response xmlns="{namespace}">{inside}</{action}Response>'


def refusal(status, code, message="No."):
    error = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
    return status, f"<Response><Errors>{error}</Errors><RequestID>1</RequestID></Response>"


def instance(id="i-1", state="running", cluster="lab", more=""):
    return (
        f"<item><instanceId>{id}</instanceId><instanceType>m4.large</instanceType>"
        f"<instanceState><name>{state}</name></instanceState>{_tag(cluster)}{more}</item>"
    )


def volume(id="vol-1", status="available", cluster="lab"):
    return (
        f"<item><volumeId>{id}</volumeId><size>7</size><volumeType>gp2</volumeType>"
        f"<status>{status}</status>{_tag(cluster)}</item>"
    )


def launched(*instances, namespace=NAMESPACE):
    return result("RunInstances", f"<instancesSet>{''.join(instances)}</instancesSet>", namespace)


def page(*instances, token=""):
    reservations = "".join(f"<item><instancesSet>{each}</instancesSet></item>" for each in instances)
    return result("DescribeInstances", f"<reservationSet>{reservations}</reservationSet><nextToken>{token}</nextToken>")


def hang(handler):
    handler.server.closing.wait()


def hang_up(handler):
    handler.close_connection = True


def drip(start):
    def reply(handler):
        handler.wfile.write(start)
        while not handler.server.closing.wait(0.01):
            handler.wfile.write(b" ")

    return reply


def _tag(cluster):
    return f"<tagSet><item><key>nodemanager:cluster</key><value>{cluster}</value></item></tagSet>"
