"""pykka has no timers."""

import threading
from collections.abc import Callable

TICK_SECONDS = 0.1


def start_timer(tick: Callable[[], None]) -> Callable[[], None]:
    """Call `tick` again and again, until the function that is returned is called."""
    stopped = threading.Event()

    def run() -> None:
        while not stopped.wait(TICK_SECONDS):
            tick()

    threading.Thread(target=run, name="timer", daemon=True).start()
    return stopped.set
