"""The command of a request: starts it in the request's directory, follows its output, and stops it."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import IO, Any, Literal, Protocol, cast

from nodemanager.cli.errors import CommandError, InputError
from nodemanager.cli.exec.local_workdir import RECORD_SUFFIX
from nodemanager.cli.exec.on_node.access import GREETING
from nodemanager.cli.exec.workdir import Workdir, last_words

State = Literal["pending", "running", "finished"]
Outcome = Literal["exited", "out_of_memory", "out_of_scratch", "stopped", "interrupted"]

# The agent makes this place: see scripts/boot/commands.sh.
_ON_NODE = """place=/var/lib/nodemanager-commands/$UID
[[ -x $place/python ]] || { echo "its node was not set up to run one" >&2; exit 1; }
exec "$place/python" -IS - "$place"
"""


class Sink(Protocol):
    def write(self, data: bytes, /) -> object: ...

    def flush(self) -> object: ...


@dataclass(frozen=True)
class Invocation:
    """What to run. `notes` is any JSON that the node keeps for a later `attach`."""

    argv: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    has_downloads: bool = False
    notes: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_command(self.argv, self.variables)


def check_command(argv: Sequence[str], variables: Mapping[str, str]) -> None:
    if not argv or not argv[0]:
        raise InputError("the command is empty")
    if any("\0" in word for word in (*argv, *variables, *variables.values())):
        raise InputError("a command's arguments and variables can't hold a NUL character")
    if any(not name or "=" in name for name in variables):
        raise InputError("a variable's name can't be empty or hold '='")


@dataclass(frozen=True)
class Status:
    """How a command stands. A signal gives an exit status of 128 and its number; an interruption may give none."""

    state: State
    outcome: Outcome | None
    exit_status: int | None
    has_downloads: bool
    ram_peak_bytes: int | None
    scratch_peak_bytes: int | None
    seconds: float
    notes: Mapping[str, Any]


class Command:
    """A request's one command. After a ConnectionLostError, any call may be repeated.

    It counts the output that it has delivered, so a repeated `follow` goes on from there.
    """

    def __init__(self, workdir: Workdir, stdout_offset: int = 0, stderr_offset: int = 0) -> None:
        self._workdir = workdir
        self.offsets = {"stdout": stdout_offset, "stderr": stderr_offset}

    def start(self, invocation: Invocation) -> Status:
        """Start the command, unless it has begun before, and return once it has begun."""
        return self._call(start=invocation)

    def follow(
        self,
        stdout: Sink,
        stderr: Sink,
        *,
        wait: bool = True,
        start: Invocation | None = None,
        on_begun: Callable[[], object] | None = None,
    ) -> Status:
        """Copy the output until the command has finished or, with no `wait`, as far as it goes for now.

        With `start` it starts the command too, which saves a round trip. `on_begun` is called before any output. If
        no command has begun, it returns at once.
        """
        return self._call(start=start, sinks={"stdout": stdout, "stderr": stderr}, wait=wait, on_begun=on_begun)

    def poll(self) -> Status:
        return self._call()

    def stop(self) -> Status:
        """End all its processes, with SIGTERM and 5 s later SIGKILL. One that has not begun never will."""
        return self._call(mark="stop", wait=True)

    def note_fetched(self) -> None:
        """Tell the node that the downloads are safe, so that it need not keep them if the daemon has gone."""
        self._call(mark="fetched")

    def _call(
        self,
        *,
        start: Invocation | None = None,
        mark: Literal["stop", "fetched"] | None = None,
        sinks: Mapping[str, Sink] | None = None,
        wait: bool = False,
        on_begun: Callable[[], object] | None = None,
    ) -> Status:
        is_local = self._workdir.is_local
        call = {
            "is_unit": not is_local,
            "start": start and _encoded(start),
            "mark": mark,
            "offsets": self.offsets if sinks else {},
            "wait": wait,
        }
        place = shlex.quote(self._workdir.path + RECORD_SUFFIX)
        script = f"exec {shlex.quote(sys.executable)} -IS - {place}" if is_local else _ON_NODE
        with tempfile.TemporaryFile() as said:
            with self._workdir.popen(script, stdin=subprocess.PIPE, stderr=said) as process:
                assert process.stdin and process.stdout
                try:
                    with suppress(BrokenPipeError), process.stdin:
                        process.stdin.write(f"{_source('access')}\nserve(**{call!a})\n".encode())
                    if status := self._receive(process.stdout, sinks or {}, on_begun):
                        return status
                    process.wait()
                finally:
                    process.kill()
            self._workdir.check_connection(process.returncode)
            said.seek(0)
            cause = last_words(said.read()) or f"its watcher ended with status {process.returncode}"
        raise CommandError(f"can't {'start' if start else 'reach'} the command: {cause}")

    def _receive(
        self, frames: IO[bytes], sinks: Mapping[str, Sink], on_begun: Callable[[], object] | None
    ) -> Status | None:
        """Pass the output on and return the status that follows it, or None if the frames end too soon."""
        notes = {}
        if GREETING not in frames:
            return None
        while (header := frames.readline()).endswith(b"\n"):
            kind, size = header.decode().split()
            if len(data := frames.read(int(size))) < int(size):
                break
            if kind in sinks:
                sinks[kind].write(data)
                self.offsets[kind] += len(data)
                sinks[kind].flush()
            elif kind == "notes":
                notes = json.loads(data or "{}")
                if on_begun:
                    on_begun()
            elif kind == "state":
                return _status(data.decode(), notes)
        return None


def _encoded(invocation: Invocation) -> tuple[str, dict[bytes, bytes], dict[str, object]]:
    variables = {os.fsencode(name): os.fsencode(value) for name, value in invocation.variables.items()}
    terms = {
        "argv": [os.fsencode(word) for word in invocation.argv],
        "has_downloads": invocation.has_downloads,
        "notes": json.dumps(dict(invocation.notes)).encode(),
    }
    return _source("supervisor"), variables, terms


def _status(line: str, notes: Mapping[str, Any]) -> Status:
    state, outcome, exit_status, has_downloads, ram, scratch, seconds = line.split()
    is_measured = ram != "0"
    return Status(
        cast(State, state),
        None if outcome == "-" else cast(Outcome, outcome),
        None if exit_status == "-" else int(exit_status),
        has_downloads == "1",
        int(ram) if is_measured else None,
        int(scratch) if is_measured else None,
        float(seconds),
        notes,
    )


@cache
def _source(name: str) -> str:
    return files("nodemanager.cli.exec.on_node").joinpath(f"{name}.py").read_text("utf-8")
