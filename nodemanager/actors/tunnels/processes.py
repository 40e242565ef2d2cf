"""Child processes that need no thread, and that never outlive the daemon."""

import os
import signal
import socket
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

_MOST_OUTPUT_BYTES = 65536
# Each line lists the process groups that are running. The input ends when the daemon does, however that comes about.
_WATCH = 'while read -r line; do groups=$line; done; kill -s KILL -- $groups; rm -rf -- "$1" "$2"; rmdir -- "${2%/*}"'


class Child:
    """A process with no terminal, whose input and output are one socket. Its input stays open until `kill`."""

    def __init__(self, command: Sequence[str]) -> None:
        self._socket, theirs = socket.socketpair()
        # With no terminal, a jump host's ssh would ask for a password in a window.
        environment = {**os.environ, "SSH_ASKPASS_REQUIRE": "never", "DISPLAY": ""}
        environment["SHELL"] = "/bin/sh"  # ssh runs a proxy through it, and a service's account has nologin
        with theirs:
            try:
                end = theirs.fileno()
                self._process = subprocess.Popen(
                    command, stdin=end, stdout=end, stderr=end, env=environment, start_new_session=True
                )
            except OSError:
                self._socket.close()
                raise
        self._socket.setblocking(False)
        self._output = b""
        self.group = self._process.pid

    def poll(self) -> int | None:
        """Take in what it has written, and return its exit status if it has ended."""
        status = self._process.poll()
        with suppress(BlockingIOError, ConnectionError):
            self._output = (self._output + self._socket.recv(_MOST_OUTPUT_BYTES))[-_MOST_OUTPUT_BYTES:]
        return status

    def lines(self) -> list[str]:
        return self._output.decode(errors="replace").splitlines()

    def kill(self) -> None:
        """End it, along with all that it has started, such as a jump host's ssh."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.group, signal.SIGKILL)
        self._process.wait()
        self._socket.close()


class Watchdog:
    """A shell that kills the daemon's children and removes their files once the daemon has ended, even by SIGKILL."""

    def __init__(self, folder: Path, local_socket: Path) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH, "nodemanager-watchdog", str(folder), str(local_socket)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._line = ""

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def watch(self, children: Iterable[Child]) -> None:
        """Replace the list of children."""
        line = " ".join(f"-{child.group}" for child in children)
        if line != self._line and (pipe := self._process.stdin):
            self._line = line
            with suppress(BrokenPipeError):
                pipe.write(f"{line}\n".encode())
                pipe.flush()

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()
