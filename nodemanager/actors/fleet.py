"""The fleet actor: the only writer of the state."""

import logging
from collections.abc import Callable
from concurrent.futures import Future

from nodemanager.actors.base import Actor, Ask, Tick, tell
from nodemanager.actors.clock import Clock
from nodemanager.actors.metrics import Metrics
from nodemanager.actors.read_model import ReadModel
from nodemanager.actors.role_metrics import RoleMetrics
from nodemanager.fleet.commands import Command
from nodemanager.fleet.engine import Engine, Step
from nodemanager.fleet.events import CallSucceeded, Event, Fact, Submit, WokeUp
from nodemanager.fleet.requests import intake
from nodemanager.fleet.views.status import status_of

log = logging.getLogger("nodemanager")

# Ticks come many times a second, so a gap this long means that the process was not running.
GAP_SECONDS = 30.0
STORE_RETRY_SECONDS = 1.0


class FleetActor(Actor):
    def __init__(
        self,
        on_death: Callable[[Actor, BaseException], None],
        engine: Engine,
        read_model: ReadModel,
        metrics: Metrics,
        role_metrics: RoleMetrics,
        clock: Clock,
        run: Callable[[Command], None],
    ) -> None:
        super().__init__(on_death)
        self._engine = engine
        self._read_model = read_model
        self._metrics = metrics
        self._role_metrics = role_metrics
        self._clock = clock
        self._run = run
        self._batch: list[Ask | Fact] = []
        self._work = 0  # of that batch
        self._admitting: list[tuple[str, Future[object], object]] = []  # answers, and the part that each waits for
        self._stepped_at = clock.now()

    def on_receive(self, message: Ask | Fact | Tick) -> None:
        # A caller that has given up has been told that nothing was changed.
        if not isinstance(message, Tick) and (
            not isinstance(message, Ask) or message.answer.set_running_or_notify_cancel()
        ):
            self._batch.append(message)
            self._work += _work_of(_event_of(message))
        if not self._is_time_to_step():
            return
        had_events = bool(self._batch)
        self._step()
        if had_events and self._engine.has_more_to_do():
            self._step()  # the backlog and the callers take turns
        if self._engine.has_more_to_do() and self.actor_inbox.empty():
            tell(self.actor_ref, Tick())

    def on_stop(self) -> None:
        if self._batch:
            self._step()

    def _is_time_to_step(self) -> bool:
        if self._engine.store_error and not self._batch:
            return self._clock.now() >= self._stepped_at + STORE_RETRY_SECONDS
        # One commit serves all that has arrived meanwhile.
        return self.actor_inbox.empty() or self._work >= self._engine.state.setup.work_per_step

    def _step(self) -> None:
        batch, self._batch, self._work, now = self._batch, [], 0, self._clock.now()
        if now - self._stepped_at > GAP_SECONDS:
            batch.insert(0, WokeUp(now - self._stepped_at))
        error_before = self._engine.store_error
        step = self._engine.step(list(map(_event_of, batch)), *self._clock.read_wall())
        self._metrics.count_boots(step.entries, self._engine.state)
        if step.is_stored:
            self._role_metrics.count(step, self._engine.state)
        self._read_model.update(step.changes, status_of(self._engine.state, self._engine.store_error))
        self._answer(batch, step)
        self._act(step)
        self._log_store_trouble(error_before)
        self._stepped_at = self._clock.now()

    def _answer(self, batch: list[Ask | Fact], step: Step) -> None:
        """Answer the callers. One who submitted a large batch waits until all of it has been admitted."""
        state = self._engine.state
        for message, answer in zip(batch, step.answers, strict=True):
            if not isinstance(message, Ask):
                continue
            if isinstance(answer, Exception):
                message.answer.set_exception(answer)
            elif isinstance(message.event, Submit) and (part := intake.last_part_with(state, message.event.jobs)):
                self._admitting.append((part, message.answer, answer))
            else:
                message.answer.set_result(answer)
        for part, future, answer in self._admitting:
            if part not in state.intake:
                future.set_result(answer)
        self._admitting = [each for each in self._admitting if each[0] in state.intake]

    def _act(self, step: Step) -> None:
        for command in step.commands:
            self._run(command)
        for entry in step.entries:
            log.log(logging.WARNING if entry.warning else logging.INFO, "%s", entry.message, extra={"entry": entry})

    def _log_store_trouble(self, error_before: str | None) -> None:
        error = self._engine.store_error
        if error and not error_before:
            log.error("Nothing will be changed or launched until the state can be stored: %s", error)
        elif error_before and not error:
            log.info("The state can be stored again.")


def _event_of(message: Ask | Fact) -> Event:
    return message.event if isinstance(message, Ask) else message


def _work_of(event: Event) -> int:
    match event:
        case Submit():
            return 1 + len(event.jobs)
        case CallSucceeded():
            return 1 + len(event.instances)
    return 1
