"""A request's directory, as a place in which to run shell scripts."""

import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import IO, Any, Self

from nodemanager.cli.errors import CommandError

# In a request's directory, names that begin with this are nodemanager's own. Transfers leave them out.
OWN_PREFIX = ".nodemanager"

Stream = int | IO[Any] | None
OnProgress = Callable[[int], None]  # is told how many bytes a transfer has moved
_MOST_QUOTED = 500


class ConnectionLostError(CommandError):
    """The node could not be reached, or the connection broke. A script may have run in part. Try again later."""


class LoginRefusedError(ConnectionLostError):
    """A host answered, but it refused the key or is not the node. If the request still stands, waiting won't help."""


class Workdir(ABC):
    """Runs bash scripts in a request's directory, as its user. It connects at first use, and again after a loss.

    A script must not exit with 255, which is how ssh reports a lost connection. Ctrl-C in the terminal reaches
    neither the scripts nor the connection.
    """

    is_local: bool
    path: str  # to show to the user; a script finds it in $PWD

    def popen(
        self,
        script: str,
        *arguments: str,
        stdin: Stream = subprocess.DEVNULL,
        stdout: Stream = subprocess.PIPE,
        stderr: Stream = subprocess.PIPE,
    ) -> "subprocess.Popen[bytes]":
        """Start a script, with the arguments as $1 and so on. Other users can read both, so secrets go by stdin."""
        command = self.command(["bash", "--norc", "-c", script, "nodemanager", *arguments])
        return subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True)

    def run(self, script: str, *arguments: str, stdin: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
        """Run a script to its end. Raises ConnectionLostError, but leaves any other failure to the caller."""
        with self.popen(script, *arguments, stdin=subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate(stdin)
            finally:
                process.kill()
        self.check_connection(process.returncode)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    @abstractmethod
    def command(self, words: list[str], *, terminal: bool = False) -> list[str]:
        """Connect if need be, and return the command line that runs a program there."""

    @abstractmethod
    def check_connection(self, returncode: int) -> None:
        """Raise ConnectionLostError if that is why a script ended with this status."""

    @abstractmethod
    def is_connected(self) -> bool:
        """Whether the connection has lasted. Unlike a status, this tells a loss from a command that exits with 255."""

    @abstractmethod
    def close(self) -> None:
        """Hang up, which ends the scripts that use the connection. The files stay. Any thread may call this."""

    @abstractmethod
    def discard(self) -> None:
        """Close for good, as the request has ended. A local directory is deleted here, and a node's by the node."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def last_words(stderr: bytes) -> str:
    """Return the end of what a program said, as one line for an error message."""
    lines = [line.strip(" .") for line in stderr.decode(errors="replace").splitlines() if line.strip()]
    return "; ".join(lines[-3:])[-_MOST_QUOTED:]
