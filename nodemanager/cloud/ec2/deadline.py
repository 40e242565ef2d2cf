"""A time limit on a whole call. Socket time-outs don't give one: each byte that arrives starts them afresh."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from nodemanager.model.cloud import CloudError, Failure

T = TypeVar("T")


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._end = time.monotonic() + seconds

    def seconds_left(self) -> float:
        """Raises once there are none, so that work which was given up sends nothing more."""
        left = self._end - time.monotonic()
        if left <= 0:
            raise self.error()
        return left

    def error(self) -> CloudError:
        return CloudError(Failure.UNKNOWN, "Timeout", f"EC2 gave no whole answer within {self._seconds:g} s.")

    def run(self, work: Callable[[], T]) -> T:
        """Run `work` on a thread of its own, as a name look-up or a credential helper can't be interrupted."""
        outcome: Future[T] = Future()

        def settle() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:  # noqa: BLE001 - raised again in the caller's thread
                outcome.set_exception(error)

        threading.Thread(target=settle, name="ec2-call", daemon=True).start()
        if not wait([outcome], self.seconds_left()).done:
            raise self.error()
        return outcome.result()
