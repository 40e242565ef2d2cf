"""pykka has no timers."""

import threading
from collections.abc import Callable
from typing import Any

import pykka

from nodemanager.actors.base import tell
from nodemanager.actors.messages import Tick

TICK_SECONDS = 0.1


def start_timer(actors: list[pykka.ActorRef[Any]]) -> Callable[[], None]:
    """Tick these actors until the function that is returned is called."""
    stopped = threading.Event()

    def run() -> None:
        while not stopped.wait(TICK_SECONDS):
            for actor in actors:
                if actor.actor_inbox.empty():  # a busy actor needs no waking, and a stuck one no backlog
                    tell(actor, Tick())

    threading.Thread(target=run, name="timer", daemon=True).start()
    return stopped.set
