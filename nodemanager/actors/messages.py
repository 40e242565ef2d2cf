"""What actors tell each other, beside the core's own events and commands."""

from concurrent.futures import Future
from dataclasses import dataclass

from nodemanager.fleet.events import Call


@dataclass(frozen=True, slots=True)
class Ask:
    """A caller's event, with the future that will carry its answer."""

    event: Call
    answer: Future[object]


@dataclass(frozen=True, slots=True)
class Tick:
    pass
