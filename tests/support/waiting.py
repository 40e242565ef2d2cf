"""Wait on a condition, never on a sleep."""

import time

POLL_SECONDS = 0.02


def wait_for(condition, what, timeout=30):
    """Call `condition` until it returns something truthy, and return that. `what` names it in the failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s in vain for {what}")
        time.sleep(POLL_SECONDS)
    return value
