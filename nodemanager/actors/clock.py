"""The daemon's time."""

import time

# Unlike the monotonic clock, this one runs on while a laptop sleeps.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Clock:
    """Set from the wall clock at the start, then steady: a jump in the system's time ends nobody's job early."""

    def __init__(self) -> None:
        self._offset = time.time() - time.clock_gettime(_STEADY)

    def now(self) -> float:
        return time.clock_gettime(_STEADY) + self._offset
