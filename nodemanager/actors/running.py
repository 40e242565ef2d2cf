"""Starts and stops the actors, and is how every other thread reaches them."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from random import SystemRandom
from typing import Any

import pykka

from nodemanager.actors.base import Actor, tell
from nodemanager.actors.clock import Clock
from nodemanager.actors.config import ConfigActor, Reread, Stamps
from nodemanager.actors.fleet import FleetActor
from nodemanager.actors.messages import Ask, Tick
from nodemanager.actors.published import Published
from nodemanager.actors.supervisor import Supervisor
from nodemanager.actors.timer import start_timer
from nodemanager.cloud.interface import Cloud
from nodemanager.fleet.engine import Engine
from nodemanager.fleet.events import Call, Fact, Refusal, RefusedError
from nodemanager.fleet.setup import Setup
from nodemanager.fleet.snapshot import NodeView, Status
from nodemanager.fleet.status import status_of
from nodemanager.loading import Loaded
from nodemanager.model.journal import Entry
from nodemanager.model.nodes import NodeLog
from nodemanager.model.requests import Request, RequestState
from nodemanager.store.sqlite import SqliteStore

ANSWER_SECONDS = 20.0
STOP_SECONDS = 10.0


class RunningFleet:
    """Implements `Fleet`. `on_death` is told why, if an actor that can't be replaced fails."""

    def __init__(
        self, setup: Setup, store: SqliteStore, connect: Callable[[], Cloud], on_death: Callable[[str], None]
    ) -> None:
        self._store = store
        self._on_death = on_death
        self._clock = clock = Clock()
        engine = Engine(setup, store, SystemRandom())
        self._published = Published(engine.state, status_of(engine.state, None))
        self._supervisor = Supervisor.start(self._died, connect, clock, self.tell)
        self._fleet = FleetActor.start(self._died, engine, self._published, clock, partial(tell, self._supervisor))
        self._fleet.ask(Tick())  # the first step, so that no reader sees a fleet that has not started
        self._actors: list[pykka.ActorRef[Any]] = [self._fleet, self._supervisor]
        self._stop_timer = start_timer(self._actors)

    def watch_config(self, load: Callable[[], Loaded], read_as: Stamps) -> None:
        self._config = ConfigActor.start(self._died, load, read_as, self._clock, self.tell)
        self._actors.append(self._config)

    def reread_config(self) -> None:
        tell(self._config, Reread())

    def stop(self) -> None:
        """Calls under way are not waited for: the next start settles them, as it would after a crash."""
        self._stop_timer()
        with suppress(pykka.Timeout):
            self._fleet.stop(timeout=STOP_SECONDS)
        for actor in self._actors:
            actor.stop(block=False)

    def tell(self, fact: Fact) -> None:
        tell(self._fleet, fact)

    def call(self, event: Call) -> object:
        answer: Future[object] = Future()
        try:
            self._fleet.tell(Ask(event, answer))
        except pykka.ActorDeadError:
            raise RefusedError(Refusal.UNAVAILABLE, "The daemon is stopping; nothing was changed.") from None
        try:
            return answer.result(ANSWER_SECONDS)
        except TimeoutError:
            outcome = "nothing was changed" if answer.cancel() else "the change may yet be made; send it again"
            raise RefusedError(Refusal.UNAVAILABLE, f"The daemon is overloaded; {outcome}.") from None

    def setup(self) -> Setup:
        return self._published.setup

    def status(self) -> Status:
        return self._published.status

    def request(self, request_id: str) -> Request | None:
        return self._published.request(request_id)

    def request_ids(self, states: Iterable[RequestState]) -> list[str]:
        return self._published.request_ids(states)

    def node(self, node_id: str) -> NodeView | None:
        return self._published.node(node_id)

    def node_ids(self) -> list[str]:
        return self._published.node_ids()

    def entries(self, after: int | None, limit: int) -> list[Entry]:
        return self._store.entries(after, limit)

    def node_log(self, node_id: str) -> NodeLog | None:
        return self._published.node_log(node_id)

    def _died(self, actor: Actor, error: BaseException) -> None:
        self._on_death(f"{type(actor).__name__} failed with {error!r}")
