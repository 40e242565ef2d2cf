"""Where a command's output goes: to this process's own streams, or to a row's logs."""

import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, Self, TextIO

from nodemanager.cli.exec.command import Sink
from nodemanager.model.commands import KEPT_OUTPUT_BYTES


class ReaderGoneError(Exception):
    """Nobody reads the job's stdout any more, and it has no other results."""


class Tail:
    """A sink that keeps only the end of the output, for `logs`."""

    def __init__(self) -> None:
        self.data = b""

    def write(self, data: bytes) -> None:
        self.data = (self.data + data[-KEPT_OUTPUT_BYTES:])[-KEPT_OUTPUT_BYTES:]

    def flush(self) -> None:
        """Nothing is buffered."""


class Output(Protocol):
    def offsets(self) -> tuple[int, int]:
        """Return how much of stdout and of stderr is here already."""

    @contextmanager
    def opened(self) -> Iterator[tuple[Sink, Sink]]: ...


class Tailed:
    """A sink that also writes to a tail, which both streams share."""

    def __init__(self, sink: Sink, tail: Tail) -> None:
        self._sink, self._tail = sink, tail

    def write(self, data: bytes) -> None:
        self._sink.write(data)
        self._tail.write(data)

    def flush(self) -> None:
        self._sink.flush()


class LogFiles:
    """A row's two logs. They are open only while they are written to, as there may be thousands."""

    def __init__(self, stdout: Path, stderr: Path) -> None:
        self._paths = stdout, stderr

    def offsets(self) -> tuple[int, int]:
        stdout, stderr = (path.stat().st_size if path.exists() else 0 for path in self._paths)
        return stdout, stderr

    @contextmanager
    def opened(self) -> Iterator[tuple[Sink, Sink]]:
        with self._paths[0].open("ab") as stdout, self._paths[1].open("ab") as stderr:
            yield stdout, stderr


class OwnStreams:
    """This process's stdout and stderr. A closed stdout ends the job, as in a pipeline, unless it has downloads."""

    def __init__(self, *, has_downloads: bool) -> None:
        self._stdout = _Stream(sys.stdout, needs_reader=not has_downloads)
        self._stderr = _Stream(sys.stderr, needs_reader=False)

    def for_attempt(self, _: object) -> Self:
        """Begin again, as a job that is retried has new output."""
        self._stdout.written = self._stderr.written = 0
        return self

    def offsets(self) -> tuple[int, int]:
        return self._stdout.written, self._stderr.written

    @contextmanager
    def opened(self) -> Iterator[tuple[Sink, Sink]]:
        yield self._stdout, self._stderr

    def end_line(self) -> bool:
        """Tell whether the command has left a line unfinished where a message is about to be written."""
        is_open = self._stderr.is_mid_line or (self._stdout.is_mid_line and sys.stdout.isatty())
        self._stdout.is_mid_line = self._stderr.is_mid_line = False
        return is_open


class _Stream:
    def __init__(self, stream: TextIO, *, needs_reader: bool) -> None:
        # A thread that is stuck in a buffered stream's lock would keep Python from exiting.
        self._file = getattr(stream.buffer, "raw", stream.buffer)
        self._needs_reader = needs_reader
        self.written = 0
        self.is_mid_line = False

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                if (count := self._file.write(rest)) is None:  # another program has made it non-blocking
                    select.select([], [self._file], [])
                rest = rest[count or 0 :]
        except BrokenPipeError:
            if self._needs_reader:
                raise ReaderGoneError from None
        self.written += len(data)
        self.is_mid_line = not data.endswith(b"\n")

    def flush(self) -> None:
        """Nothing is buffered."""
