"""What the actors do for the core in real time, done in virtual time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

from nodemanager.cloud.calls import perform
from nodemanager.cloud.interface import Cloud
from nodemanager.fleet.commands import CloudCall, Command, MakePlan, SyncScheduler
from nodemanager.fleet.engine import Engine, Step
from nodemanager.fleet.events import (
    ApiCall,
    CallFailed,
    CallSucceeded,
    Event,
    Fact,
    PlanFailed,
    Planned,
    Refusal,
    RefusedError,
    SchedulerSyncFailed,
    WokeUp,
)
from nodemanager.fleet.setup import Setup
from nodemanager.fleet.state.state import State
from nodemanager.model.clock import ClockSetting
from nodemanager.model.cloud import CloudError
from nodemanager.planning.planner import make_plan
from nodemanager.simulation.store import MemoryStore
from nodemanager.simulation.timeline import Timeline

STORE_RETRY_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Delivery:
    """What the network does to one command."""

    there: float = 0.0  # seconds until it reaches the cloud, or the planner
    back: float = 0.0
    error: CloudError | None = None  # what the daemon hears instead of the answer
    arrives: bool = True  # with an error: the cloud acts all the same
    heard_after: float | None = None  # with an error: when the daemon hears it, if not after there and back
    garble: Callable[[CallSucceeded], CallSucceeded] | None = None


class VirtualDaemon:
    def __init__(self, setup: Setup, cloud: Cloud, timeline: Timeline, random: Random) -> None:
        self.setup = setup  # what the next start reads
        self.store = MemoryStore()
        self.delivery: Callable[[Command], Delivery] = lambda command: Delivery()
        self.sync_scheduler: Callable[[SyncScheduler], Fact] = lambda command: SchedulerSyncFailed("none is simulated")
        self.clock = ClockSetting("first boot", 0.0)  # the timeline is its steady clock
        self.on_news: Callable[[Fact], None] = lambda fact: None  # a call made now is in one batch with the fact
        self.watchers: list[Callable[[Step], None]] = []
        self.engine: Engine | None = None
        self._cloud = cloud
        self._timeline = timeline
        self._random = random
        self._inbox: list[Fact] = []
        self._wake_at: float | None = None
        self._frozen_at: float | None = None

    @property
    def state(self) -> State:
        assert self.engine, "the daemon is down"
        return self.engine.state

    @property
    def is_awake(self) -> bool:
        return self.engine is not None and self._frozen_at is None

    def start(self) -> None:
        self.engine = Engine(self.setup, self.store, self._random)
        self._step([])

    def crash(self) -> None:
        """Stop the daemon at once. Calls in flight still reach the cloud, and their answers are lost."""
        self.engine, self._inbox, self._wake_at, self._frozen_at = None, [], None, None

    def freeze(self) -> None:
        """Suspend the daemon. It answers no call until it is thawed, and what it is told piles up."""
        if self.engine and self._frozen_at is None:
            self._frozen_at = self._timeline.now

    def thaw(self) -> None:
        if self._frozen_at is not None:
            self._inbox.insert(0, WokeUp(self._timeline.now - self._frozen_at))
            self._frozen_at = None
            self._step([])

    def step_clock(self, seconds: float) -> None:
        self.clock = ClockSetting(self.clock.boot_id, self.clock.offset_seconds + seconds)
        self._wake(self._timeline.now)

    def call(self, event: ApiCall) -> object:
        if not self.is_awake:
            raise RefusedError(Refusal.UNAVAILABLE, "The daemon is down.")
        answer = self.call_all([event])[0]
        if isinstance(answer, Exception):
            raise answer
        return answer

    def call_all(self, events: Sequence[ApiCall]) -> Sequence[object]:
        """Make these calls in one batch. A refusal is returned, not raised."""
        answers = self._step(events).answers[-len(events) :]
        while self.engine and self.engine.state.intake and self.engine.has_more_to_do():
            self._step([])  # a batch is answered once it has been admitted
        return answers

    def tell(self, fact: Fact) -> None:
        """Queue a fact. Facts that arrive together are one batch."""
        self._inbox.append(fact)
        self._wake(self._timeline.now)
        self.on_news(fact)

    def _step(self, calls: Sequence[Event]) -> Step:
        assert self.engine
        facts, self._inbox, now = self._inbox, [], self._timeline.now
        step = self.engine.step([*facts, *calls], now + self.clock.offset_seconds, self.clock)
        for command in step.commands:
            self._send(command, self.delivery(command), self.engine)
        if self.engine.store_error:
            self._wake(now + STORE_RETRY_SECONDS)
        elif self.engine.state.has_backlog:
            self._wake(now)
        elif (alarm := self.engine.state.workqueue.next_alarm()) is not None:
            self._wake(max(self._steady_time(alarm), now))
        for watcher in self.watchers:
            watcher(step)
        return step

    def _steady_time(self, wall_time: float) -> float:
        """Convert a wall time, rounding up so that the daemon does not keep waking just before an alarm."""
        offset = self.clock.offset_seconds
        return wall_time - offset + (1e-6 if offset else 0)

    def _wake(self, at: float) -> None:
        if self._wake_at is None or at < self._wake_at:
            self._wake_at = at
            self._timeline.at(at, partial(self._woken, at))

    def _woken(self, at: float) -> None:
        if self._wake_at == at:
            self._wake_at = None
            if self.is_awake:
                self._step([])

    def _send(self, command: Command, delivery: Delivery, asker: Engine) -> None:
        if isinstance(command, SyncScheduler):
            self._timeline.after(
                delivery.there, lambda: self._answer(self.sync_scheduler(command), delivery.back, asker)
            )
            return
        if delivery.error is None:
            self._timeline.after(delivery.there, partial(self._carry_out, command, delivery, asker))
            return
        if isinstance(command, MakePlan):
            self._answer(PlanFailed(), delivery.there, asker)
            return
        if delivery.arrives:
            self._timeline.after(delivery.there, partial(perform, self._cloud, command))
        delay = delivery.there + delivery.back if delivery.heard_after is None else delivery.heard_after
        self._answer(CallFailed(command, delivery.error), delay, asker)

    def _carry_out(self, command: CloudCall | MakePlan, delivery: Delivery, asker: Engine) -> None:
        outcome = (
            Planned(make_plan(command.problem)) if isinstance(command, MakePlan) else perform(self._cloud, command)
        )
        if delivery.garble and isinstance(outcome, CallSucceeded) and self.engine is asker:
            outcome = delivery.garble(outcome)
        self._answer(outcome, delivery.back, asker)

    def _answer(self, outcome: Fact, delay: float, asker: Engine) -> None:
        self._timeline.after(delay, lambda: self.tell(outcome) if self.engine is asker else None)
