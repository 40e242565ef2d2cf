"""Starts and stops the actors, and is how every other thread reaches them."""

import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import SystemRandom
from typing import Any

import pykka
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from nodemanager.actors.base import TICK_SECONDS, Actor, Ask, Tick, start_timer, tell
from nodemanager.actors.clock import Clock
from nodemanager.actors.config import ConfigActor, ConfigTask
from nodemanager.actors.fleet import FleetActor
from nodemanager.actors.gauges import Gauges
from nodemanager.actors.inspector import Inspect, Inspector
from nodemanager.actors.metrics import Metrics
from nodemanager.actors.news import NewsBoard
from nodemanager.actors.read_model import ReadModel
from nodemanager.actors.role_metrics import RoleMetrics, VisibleMetrics
from nodemanager.actors.slurm_users import CommentActor, Commenter, SizesActor, SizesPublisher
from nodemanager.actors.supervisor import Supervisor
from nodemanager.actors.tunnels.actor import TunnelActor
from nodemanager.actors.tunnels.keeper import TunnelKeeper
from nodemanager.actors.tunnels.key import TunnelKey
from nodemanager.cloud.interface import Cloud
from nodemanager.fleet.engine import Engine
from nodemanager.fleet.events import ApiCall, Fact, Reconfigured, Refusal, RefusedError, SchedulerSynced
from nodemanager.fleet.setup import Setup
from nodemanager.fleet.views.read_model import DiskView, NodeView, RequestRank, Status
from nodemanager.fleet.views.status import status_of
from nodemanager.model.budgets import Standing
from nodemanager.model.cloud import CloudSnapshot, CloudVolume
from nodemanager.model.cost import Ledger
from nodemanager.model.disks import Import
from nodemanager.model.journal import Entry
from nodemanager.model.nodes import Node, NodeLog
from nodemanager.model.quantities import format_seconds
from nodemanager.model.quota import Quota, Reservation
from nodemanager.model.requests import Job, Request, RequestState
from nodemanager.model.role_tree import Page, Selection
from nodemanager.store.sqlite import SqliteStore

ANSWER_SECONDS = 20.0
INSPECT_SECONDS = 20.0
STOP_SECONDS = 10.0
# A fleet actor that finishes no step for this long is reported, and then given up along with the process.
STALLED_SECONDS = 20.0
STUCK_SECONDS = 120.0


class RunningFleet:
    """Implements `Fleet`. `on_death` is told why, if an actor that can't be replaced fails or is stuck."""

    def __init__(
        self, setup: Setup, store: SqliteStore, connect: Callable[[], Cloud], on_death: Callable[[str], None]
    ) -> None:
        self.config_warnings: Callable[[], tuple[str, ...]] = tuple  # what only loading the config can know
        self._newest_settings = setup.settings
        self._tunnels: TunnelKeeper | None = None
        self._store = store
        self._on_death = on_death
        self._connect = connect
        self._ended: Future[object] = Future()  # done once no answer is to be expected
        self._clock = clock = Clock()
        engine = Engine(setup, store, SystemRandom())
        self._read_model = ReadModel(engine.state, status_of(engine.state, None))
        self._registry = CollectorRegistry()
        self._registry.register(Gauges(self, self._read_model))  # first, so that no counter lags a scrape's gauges
        self._metrics = metrics = Metrics(self._registry)
        role_metrics = RoleMetrics(engine.state)
        self._registry.register(role_metrics)
        ProcessCollector(registry=self._registry)
        self._commenter = Commenter(self._read_model)
        self._supervisor = Supervisor.start(self._died, connect, metrics, clock, self.tell)
        self._fleet = FleetActor.start(
            self._died, engine, self._read_model, metrics, role_metrics, clock, partial(tell, self._supervisor)
        )
        self._fleet.ask(Tick())  # the first step, so that no reader sees a fleet that has not started
        self._actors: dict[str, pykka.ActorRef[Any]] = {"fleet": self._fleet, "supervisor": self._supervisor}
        self._keep("inspector", Inspector, connect, metrics)
        self._keep("comments", CommentActor, self._commenter)
        self._keep("sizes", SizesActor, SizesPublisher(self._read_model))
        self._steps_seen, self._silent_seconds = self.steps(), 0.0
        self._stop_timer = start_timer(self._tick)

    def watch_config(self, task: ConfigTask) -> None:
        def replace_actor(_: Actor, error: BaseException) -> None:
            task.blame(error)
            if not self._ended.done():
                self.watch_config(task)

        self._actors = {**self._actors, type(task).__name__: ConfigActor.start(replace_actor, task, self._clock)}

    def keep_tunnels(self, key: TunnelKey, local_socket: Path | None) -> Callable[[], None]:
        """Keep a tunnel to each node that needs one, until the function that is returned is called."""
        endpoint_url = self._newest_settings.cloud.endpoint_url
        self._tunnels = TunnelKeeper(key, local_socket, endpoint_url, self._read_model.nodes_to_dial, self.tell)
        actor = TunnelActor.start(self._died, self._tunnels, self._clock)
        self._actors = {**self._actors, "tunnels": actor}

        def stop() -> None:
            with suppress(pykka.Timeout):
                actor.stop(timeout=STOP_SECONDS)

        return stop

    def stop(self) -> None:
        """Stop the actors without waiting for calls in flight. The next start settles those, as after a crash."""
        self._stop_timer()
        with suppress(pykka.Timeout):
            self._fleet.stop(timeout=0 if self._ended.done() else STOP_SECONDS)
        self._end()
        with suppress(pykka.Timeout):
            self._actors["sizes"].stop(timeout=STOP_SECONDS)
        for actor in self._actors.values():
            actor.stop(block=False)

    def tell(self, fact: Fact) -> None:
        if isinstance(fact, Reconfigured):
            self._newest_settings = fact.setup.settings
        tell(self._fleet, fact)
        if isinstance(fact, SchedulerSynced):
            self._commenter.take(fact.view)

    def call(self, event: ApiCall) -> object:
        answer: Future[object] = Future()
        if not self._ended.done():
            tell(self._fleet, Ask(event, answer))
        if self._is_answered(answer, ANSWER_SECONDS):
            return answer.result()
        cause = "stopping" if self._ended.done() else "overloaded"
        outcome = "nothing was changed" if answer.cancel() else "the change may or may not be made; send it again"
        raise RefusedError(Refusal.UNAVAILABLE, f"The daemon is {cause}; {outcome}.")

    def now(self) -> float:
        return time.time()

    def setup(self) -> Setup:
        """The current setup. Its principals and caps are the newest, even while the fleet actor is held up."""
        setup, newest = self._read_model.setup, self._newest_settings
        if setup.settings is newest:
            return setup
        daemon = replace(setup.settings.daemon, caps=newest.daemon.caps)
        return replace(setup, settings=replace(setup.settings, principals=newest.principals, daemon=daemon))

    def status(self) -> Status:
        status = self._read_model.status
        if config_warnings := self.config_warnings():
            status = replace(status, warnings=(*config_warnings, *status.warnings))
        if self._tunnels and self._newest_settings.api.node_url is None and (cause := self._tunnels.problem()):
            warning = f"The daemon can't reach nodes over SSH, so they go by their consoles alone: {cause}."
            status = replace(status, warnings=(warning, *status.warnings))
        if not status.store_failing and (cause := self._store.problem()):  # seen with no change to store
            problems = (*status.problems, f"The state can't be stored: {cause}")
            status = replace(status, problems=problems, store_failing=True)
        if self._ended.done():
            return replace(status, problems=("The daemon is stopping.", *status.problems))
        if self._silent_seconds >= STALLED_SECONDS:
            stalled = f"The daemon has stalled: it has decided nothing for {format_seconds(int(self._silent_seconds))}."
            return replace(status, problems=(stalled, *status.problems))
        return status

    def steps(self) -> int:
        """The count of steps. It rises many times a second while the fleet actor works, even with no cloud."""
        return self._read_model.steps

    def metrics(self, may_see: Callable[[str], bool]) -> bytes:
        return generate_latest(VisibleMetrics(self._registry, may_see))

    def request(self, request_id: str) -> Request | None:
        return self._read_model.request(request_id)

    def accepted_job(self, request_id: str) -> Job | None:
        jobs = (job for part in self._read_model.table("intake").values() for job in part.jobs)
        return next((job for job in jobs if job.id == request_id), None)

    def cost_of(self, request: Request) -> float | None:
        return self._read_model.cost_of(request, self.now())

    def request_output(self, request: Request) -> str | None:
        return self._read_model.request_output(request)

    def request_ids(
        self, states: Iterable[RequestState], of_role: Callable[[str], bool] | None = None, principal: str | None = None
    ) -> list[str]:
        return self._read_model.request_ids(states, of_role, principal)

    def request_ranks(self, states: Iterable[RequestState], among: set[str] | None = None) -> list[RequestRank]:
        return self._read_model.request_ranks(states, among)

    def node(self, node_id: str) -> NodeView | None:
        return self._read_model.node(node_id)

    def nodes(self) -> list[Node]:
        return list(self._read_model.table("nodes").values())

    def entries(self, after: int | None, limit: int) -> list[Entry]:
        return self._store.entries(after, limit)

    def knows_report_token(self, digest: str) -> bool:
        return digest in self._read_model.report_tokens

    def news(self) -> NewsBoard:
        return self._read_model.news

    def node_log(self, node_id: str) -> NodeLog | None:
        return self._read_model.node_log(node_id)

    def ledger(self) -> Ledger:
        return self._store

    def inspect(self, spec: Import) -> CloudVolume | CloudSnapshot | None:
        answer: Future[CloudVolume | CloudSnapshot | None] = Future()
        tell(self._actors["inspector"], Inspect(spec, answer))
        if self._is_answered(answer, INSPECT_SECONDS):
            return answer.result()
        answer.cancel()
        silent = (
            f"The cloud has not described {spec.volume_id or spec.snapshot_id} in {format_seconds(INSPECT_SECONDS)}"
        )
        cause = "The daemon is stopping" if self._ended.done() else silent
        raise RefusedError(Refusal.UNAVAILABLE, f"{cause}; nothing was changed.")

    def terms_page(self, table: str, selection: Selection) -> Page:
        return self._read_model.terms_pages.page(table, selection)

    def weights(self, among: Iterable[str] | None = None) -> Mapping[str, float]:
        return self._read_model.table("weights", among)

    def quotas(self, among: Iterable[str] | None = None) -> Mapping[str, Quota]:
        return self._read_model.table("quotas", among)

    def budgets(self, among: Iterable[str] | None = None) -> Mapping[str, Standing]:
        return self._read_model.budgets(self.now(), among)

    def reservations(self, among: Iterable[str] | None = None) -> Mapping[str, Reservation]:
        return self._read_model.table("reservations", among)

    def disks(self) -> Mapping[str, DiskView]:
        return self._read_model.disks()

    def _is_answered(self, answer: Future[Any], seconds: float) -> bool:
        wait([answer, self._ended], seconds, FIRST_COMPLETED)
        return answer.done()

    def _keep(self, name: str, kind: type[Actor], *arguments: object) -> None:
        """Start an actor that the fleet can do without, and replace it whenever it fails."""

        def replace_actor(*_: object) -> None:
            if not self._ended.done():
                self._keep(name, kind, *arguments)

        self._actors = {**self._actors, name: kind.start(replace_actor, *arguments)}

    def _tick(self) -> None:
        for actor in self._actors.values():
            if actor.actor_inbox.empty():  # a busy actor needs no waking, and a stuck one no backlog
                tell(actor, Tick())
        # Ticks are counted, not time, which also passes while a process is frozen.
        before, self._steps_seen = self._steps_seen, self.steps()
        self._silent_seconds = self._silent_seconds + TICK_SECONDS if before == self._steps_seen else 0.0
        if self._silent_seconds >= STUCK_SECONDS and self._end():
            self._on_death(f"FleetActor has been stuck for {format_seconds(STUCK_SECONDS)}")

    def _died(self, actor: Actor, error: BaseException) -> None:
        if self._end():
            self._on_death(f"{type(actor).__name__} failed with {type(error).__name__}; the log has the traceback")

    def _end(self) -> bool:
        """Let every waiting caller go. Returns whether this was the first time."""
        try:
            self._ended.set_result(None)
        except InvalidStateError:
            return False
        return True
