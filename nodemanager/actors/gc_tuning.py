"""Settings of the interpreter itself, without which a large fleet's daemon answers late."""

import gc
import sys
import time

# A call gives up the interpreter at each system call, and waits this long to get it back from a thread that computes.
# At Python's own 5 ms, a read takes 50 ms and more while a plan is being made.
SWITCH_SECONDS = 0.0002
THAW_SECONDS = 3600.0
_OLDEST = 2


class _Freezer:
    """Hides long-lived objects from the garbage collector, which stops every thread while it walks them.

    A frozen object is still freed with its last reference. Only those in cycles wait for the thaw.
    """

    def __init__(self) -> None:
        self._thawed_at = time.monotonic()

    def __call__(self, phase: str, collection: dict[str, int]) -> None:
        if collection["generation"] != _OLDEST:
            return
        if phase == "stop":
            gc.freeze()
        elif time.monotonic() > self._thawed_at + THAW_SECONDS:
            self._thawed_at = time.monotonic()
            gc.unfreeze()


def favour_quick_answers() -> None:
    """Tune the interpreter for short pauses. This applies to the whole process, and is never undone."""
    sys.setswitchinterval(SWITCH_SECONDS)
    if not any(isinstance(callback, _Freezer) for callback in gc.callbacks):
        gc.callbacks.append(_Freezer())
        gc.set_threshold(2_000, 1, 1)
