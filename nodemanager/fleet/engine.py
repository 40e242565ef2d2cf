"""Drives the core a batch at a time: apply, decide, store. Nothing leaves it that has not been stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, Protocol

from nodemanager.fleet import backlog, clock_steps, reconcile
from nodemanager.fleet.budgets import periods
from nodemanager.fleet.commands import Command
from nodemanager.fleet.events import ApiCall, Event, Fact, Query, Refusal, RefusedError, Started, WokeUp
from nodemanager.fleet.setup import Setup
from nodemanager.fleet.state.state import STORED_TABLES, State
from nodemanager.model.clock import ClockSetting
from nodemanager.model.cost import Charge
from nodemanager.model.journal import Entry

Rows = Mapping[str, Mapping[Any, Any]]  # by table and key; among changes, None is a dropped row


class StoreError(Exception):
    """The store could not be opened, read or written."""


class Store(Protocol):
    def load(self) -> Rows: ...

    def save(self, changes: Rows, entries: Sequence[Entry], charges: Sequence[Charge] = ()) -> None:
        """Store all of this or nothing, durably; raises StoreError."""

    def closed_dollars(self, since: float, until: float) -> Mapping[str, float]:
        """Sum each role's closed charges between two whole hours; raises StoreError."""


@dataclass(frozen=True, slots=True)
class Step:
    answers: Sequence[object]  # one for each event; an exception where it was refused, or where a query failed
    commands: Sequence[Command] = ()
    entries: Sequence[Entry] = ()
    changes: Rows = field(default_factory=dict)
    charges: Sequence[Charge] = ()  # those that it closed
    is_stored: bool = True  # if not, it has been taken back


class Engine:
    def __init__(self, setup: Setup, store: Store, random: Random) -> None:
        self.state = State(setup, random)
        self.store_error: str | None = None
        self._store = store
        self._failing_since: float | None = None  # by the steady clock
        # Facts can't be refused, so those of a batch that wasn't stored lead the next one.
        self._unstored: list[Fact] = [Started()]
        for name, rows in store.load().items():
            self.state.tables[name].load(rows)

    def step(self, events: Sequence[Event], now: float, clock: ClockSetting) -> Step:
        """Apply a batch of events, decide and store. `now` is the wall clock's time, and `clock` its setting."""
        state, steady_now = self.state, now - clock.offset_seconds
        clock_steps.follow(state, clock, now)
        try:
            for period, window in periods.to_open(state, events, now).items():
                periods.open_period(state, period, window, self._store.closed_dollars(window.start, window.end))
        except StoreError as error:
            state.entries = []
            return self._take_back(events, error, steady_now)
        for fact in self._unstored:
            reconcile.apply(state, fact, now)
        if self._failing_since is not None:  # nodes' reports have been refused meanwhile
            reconcile.apply(state, WokeUp(steady_now - self._failing_since), now)
        answers = self._decide(events, now)
        touched = {name: table for name, table in state.tables.items() if table.touched}
        changes = {name: rows for name, table in touched.items() if (rows := table.changes())}
        step = Step(answers, state.commands, state.entries, changes, state.charges)
        state.commands, state.entries, state.charges = [], [], []
        stored = {name: rows for name, rows in changes.items() if name in STORED_TABLES}
        try:
            if stored or step.charges:
                self._store.save(stored, step.entries, step.charges)
                self.store_error = None
        except StoreError as error:
            return self._take_back(events, error, steady_now)
        for table in touched.values():
            table.commit()
        state.workqueue.commit()
        self._unstored.clear()
        self._failing_since = None
        return step

    def has_more_to_do(self) -> bool:
        """Whether a step with no events should follow at once."""
        alarm = self.state.workqueue.next_alarm()
        is_behind = self.state.has_backlog or (alarm is not None and alarm <= self.state.now)
        return is_behind and self._failing_since is None

    def _decide(self, events: Sequence[Event], now: float) -> list[object]:
        answers = [None if isinstance(event, Query) else self._apply(event, now) for event in events]
        if not events and self.state.has_backlog:  # so that no caller's answer waits for it
            backlog.work_on(self.state)
        reconcile.decide(self.state, now)
        backlog.note_start(self.state)
        for number, event in enumerate(events):
            if isinstance(event, Query):  # only now do the indexes that it reads agree with the tables
                answers[number] = self._answer(event, now)
        return answers

    def _apply(self, event: Event, now: float) -> object:
        try:
            return reconcile.apply(self.state, event, now)
        except RefusedError as refusal:
            return refusal

    def _answer(self, query: Query, now: float) -> object:
        try:
            return reconcile.apply(self.state, query, now)
        except Exception as error:  # noqa: BLE001 (a query changes nothing, so its bug harms only its caller)
            return error

    def _take_back(self, events: Sequence[Event], error: StoreError, steady_now: float) -> Step:
        if self._failing_since is None:
            self._failing_since = steady_now
        for table in self.state.tables.values():
            table.rollback()
        self.state.workqueue.rollback()
        self._unstored += [event for event in events if not isinstance(event, ApiCall)]
        self.store_error = str(error)
        message = f"The change could not be stored, and was not made: {error}"
        answers = [RefusedError(Refusal.UNAVAILABLE, message) if isinstance(e, ApiCall) else None for e in events]
        return Step(answers, is_stored=False)
