"""`nodemanager run` as a real process, reaching an embedded cloud through libcloud as it would EC2."""

import atexit
import socket
import subprocess
import sys

import requests

from tests.cli.running import invoke
from tests.support.forking import Fork
from tests.support.waiting import wait_for

_NODEMANAGER = ("-m", "nodemanager")
SIZES = """
[Size m4.large]
cores = 2
scratch = 100
price = 0.10

[Size m4.large_extra_storage]
instance type = m4.large
cores = 2
scratch = 100
additional_storage = 400
price = 0.10
"""


def free_port():
    """One that refuses calls until a daemon takes it, and that no other test's server is given meanwhile.

    Linux lets a server share a port with a socket that is bound and doesn't listen, but never picks that port itself.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    if sys.platform == "linux":
        atexit.register(holder.close)
    else:
        holder.close()
    return port


class DaemonProcess:
    """A context manager that kills the process, if it is running, at its end.

    With `forked`, `start` is far quicker, as the process skips Python's own start, and its clean-up at exit.
    """

    def __init__(self, folder, cloud, *, forked=False, **config):
        self.folder, self.cloud, self.port = folder, cloud, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.config_path, self.log_path = folder / "nodemanager.ini", folder / "daemon.log"
        self.process = None
        self.program = _NODEMANAGER  # what Python is to run
        self._forked = forked
        self.token = None  # a principal's, for `send`
        self.config_path.write_text(self.config_text(**config))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.kill()
            print(self.log)  # pytest shows it if the test has failed

    def config_text(self, sizes=SIZES, daemon="idle_timeout = 0.5s", cloud="", node_url=None, image_id=None):
        node_url = self.url if node_url is None else node_url
        return f"""
[Daemon]
state_dir = state
poll_time = 0.2s
{daemon}
[API]
listen = 127.0.0.1:{self.port}
{f"node_url = {node_url}" if node_url else ""}
[Cloud]
cluster = test
region = {self.cloud.region}
endpoint_url = {self.cloud.endpoint_url}
image_id = {image_id or self.cloud.image_id}
{cloud}
{sizes}"""

    @property
    def log(self):
        return self.log_path.read_text()

    def spawn(self):
        with self.log_path.open("ab") as log:
            command = [sys.executable, *self.program, "run", "-c", self.config_path]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self.process

    def start(self):
        if self._forked and self.program is _NODEMANAGER:
            self.process = Fork(["run", "-c", self.config_path], self.log_path)
        else:
            self.spawn()
        wait_for(self._answers, "the daemon to answer", timeout=60)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def send(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return requests.request(method, self.url + path, json=body, headers=headers, timeout=30)

    def get(self, path):
        reply = self.send("GET", path)
        reply.raise_for_status()
        return reply.json()

    def submit(self, request_id, **fields):
        reply = self.send("PUT", f"/v1/requests/{request_id}", {"cores": 2, **fields})
        assert reply.status_code == 201, reply.text

    def release(self, request_id):
        self.send("DELETE", f"/v1/requests/{request_id}").raise_for_status()

    def until_state(self, request_id, state):
        def reached():
            request = self.get(f"/v1/requests/{request_id}")
            return request["state"] == state and request

        return wait_for(reached, f"{request_id} to be {state}")

    def until_ready(self):
        wait_for(lambda: self.send("GET", "/readyz").ok, "the daemon to be ready")
        return self

    def until_problem(self, words):
        """Wait until both `status` and `/readyz` give a problem with these words."""

        def shown():
            probe = self.send("GET", "/readyz")
            in_status = any(words in problem for problem in self.get("/v1/status")["problems"])
            return in_status and probe.status_code == 503 and words in probe.json()["detail"]

        wait_for(shown, f"the problem {words!r}")

    def command(self, *arguments):
        """Run a client command against this daemon, from the test's own process."""
        return invoke(*arguments, "--url", self.url)

    def _answers(self):
        assert self.process.poll() is None, self.log
        try:
            return self.send("GET", "/healthz").ok
        except requests.ConnectionError:
            return False
