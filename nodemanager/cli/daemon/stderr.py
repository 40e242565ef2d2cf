"""A standard error that never makes its writer wait."""

import io
import os
import select
import threading
from collections.abc import Callable
from typing import Any

MOST_WAITING_BYTES = 4 * 2**20
DRAIN_SECONDS = 2.0
GATHER_SECONDS = 0.01  # waking a thread for each line would cost more than all the rest of logging it


class LossyOutput(io.RawIOBase):
    """Hands lines to a thread that writes them to a descriptor. Those that find the queue full are dropped.

    `describe_loss` makes the line that says how many were, which is written in their place once the reader is back.
    """

    def __init__(self, descriptor: int, describe_loss: Callable[[int], bytes]) -> None:
        self._descriptor, self._describe_loss = descriptor, describe_loss
        self._changed = threading.Condition()
        self._waiting = bytearray()
        self._dropped_lines = 0
        self._busy = False
        threading.Thread(target=self._pass_on, name="log", daemon=True).start()

    @property
    def name(self) -> str:
        return "<stderr>"

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: Any) -> int:
        lines = bytes(data)
        with self._changed:
            if not self._waiting:
                self._changed.notify_all()
            if len(self._waiting) < MOST_WAITING_BYTES:
                self._waiting += lines
            else:
                self._dropped_lines += lines.count(b"\n")
        return len(lines)

    def drain(self) -> None:
        """Wait a little for all to be written, as the process is about to end."""
        with self._changed:
            self._changed.wait_for(lambda: not (self._waiting or self._busy), DRAIN_SECONDS)

    def _pass_on(self) -> None:
        lost = 0  # lines that the reader has not been told of
        while True:
            with self._changed:
                self._busy = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._waiting)
                self._changed.wait(GATHER_SECONDS)
                lines, dropped = bytes(self._waiting), self._dropped_lines
                self._waiting, self._dropped_lines, self._busy = bytearray(), 0, True
            lost = self._tell_of(lost) + self._send(lines)
            lost = self._tell_of(lost + dropped)

    def _tell_of(self, lost: int) -> int:
        """Write a notice of the dropped lines, and return how many are still unreported."""
        return lost if lost and self._send(self._describe_loss(lost)) else 0

    def _send(self, lines: bytes) -> int:
        """Write lines, and return how many were lost, as to a full disk or a closed pipe."""
        rest = memoryview(lines)
        while rest:
            try:
                rest = rest[os.write(self._descriptor, rest) :]
            except BlockingIOError:  # whoever shares the pipe has made it non-blocking
                select.select([], [self._descriptor], [])
            except OSError:
                break
        return bytes(rest).count(b"\n")
