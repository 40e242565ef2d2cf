"""A worker does one slow thing at a time, such as a cloud call or a plan, so that the fleet actor never waits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pykka

from nodemanager.actors.base import Actor
from nodemanager.fleet.commands import Command
from nodemanager.fleet.events import Fact

Work = Callable[[Any], Fact]  # from a command to its outcome


@dataclass(frozen=True, slots=True)
class Done:
    worker: pykka.ActorRef[Any]
    outcome: Fact


class Worker(Actor):
    def __init__(
        self, on_death: Callable[[Actor, BaseException], None], work: Work, on_done: Callable[[Done], None]
    ) -> None:
        super().__init__(on_death)
        self._work = work
        self._on_done = on_done

    def on_receive(self, message: Command) -> None:
        self._on_done(Done(self.actor_ref, self._work(message)))
