"""Sees jobs through to their ends: decides which is worked on when, retries lost ones, and answers signals."""

import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import FrameType

from nodemanager.cli.client.http import UnavailableError
from nodemanager.cli.errors import CommandError
from nodemanager.cli.exec import closing
from nodemanager.cli.exec.endings import INTERRUPTED_STATUS, Kind
from nodemanager.cli.exec.job import Job, Phase
from nodemanager.cli.exec.outputs import Output
from nodemanager.cli.exec.plan import Plan
from nodemanager.cli.exec.progress import Progress
from nodemanager.cli.exec.records import Record, save_record
from nodemanager.cli.exec.setting import Setting
from nodemanager.cli.exec.steps import Steps
from nodemanager.cli.exec.threads import Poller, Workers
from nodemanager.cli.output import Json
from nodemanager.cli.wording import typed

# Each has one connection at most. Together they stay near the 10 logins that sshd takes at once by default.
TRANSFER_THREADS, CONTROL_THREADS = 8, 4

_TICK_SECONDS = 0.1
_CLOCK_TASK_SECONDS = 2.0
_RESUBMIT_SECONDS = 2.0
_FETCH, _START, _COPY_LOG = range(3)  # the ranks of transfers, the most urgent first


class _Signalled(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


@dataclass(slots=True)
class _Schedule:
    """The steps of an open job, and when its log and its time limit are next looked at."""

    steps: Steps
    visit_at: float = 0.0
    visits: int = 0
    clock_at: float = 0.0


class Runner:
    def __init__(
        self,
        setting: Setting,
        progress: Progress,
        output_for: Callable[[Plan], Output],
        *,
        retries: int = 0,
        detach: bool = False,
        stops_on_interrupt: bool = True,
    ) -> None:
        self.jobs: dict[str, Job] = {}  # the latest attempt at each
        self.earlier_cost = 0.0  # of the attempts that were lost
        self._setting, self._progress, self._output_for = setting, progress, output_for
        self._retries, self._detach, self._stops_on_interrupt = retries, detach, stops_on_interrupt
        self._open: dict[Job, _Schedule] = {}
        self._to_resubmit: list[Job] = []
        self._resubmit_at = 0.0
        self._losses: Counter[str] = Counter()
        self._wake = threading.Event()
        self._transfers, self._controls = Workers(TRANSFER_THREADS, self._wake), Workers(CONTROL_THREADS, self._wake)

    def submit(self, plans: Sequence[Plan], ended: Mapping[str, Json], *, must_be_new: bool = False) -> None:
        documents, is_new = self._setting.daemon.submit(plans, ended)
        if must_be_new and not is_new:
            raise taken(plans[0].id)
        if journal := self._setting.journal:
            journal.note_submitted(plans)
        for plan, document in zip(plans, documents, strict=True):
            self.add(plan, document)

    def add(self, plan: Plan, document: Json, *, is_picked_up: bool = False) -> None:
        setting = self._setting
        job = Job(plan, document, self._output_for(plan), setting, self._progress.tell)
        job.is_picked_up, job.is_detaching = is_picked_up, self._detach
        self.jobs[plan.id] = job
        self._open[job] = _Schedule(Steps(job))
        if document["state"] == "ended":
            return
        record = Record(
            plan.name,
            list(plan.downloads),
            str(plan.folder),
            str(setting.identity_file) if setting.identity_file else None,
            str(setting.journal.folder.absolute()) if setting.journal else None,
            setting.may_run_here,
        )
        try:
            save_record(document, record)
        except OSError as error:
            if plan.downloads:
                job.tell(f"warning: `attach` won't know where its downloads go: {error}")

    def run(self, begin: Callable[[], None]) -> int | None:
        """Call `begin`, which adds the jobs, and see them out. Returns an exit status if a signal cut that short."""
        poller = Poller(self._setting.daemon, lambda: list(self.jobs.values()), self._wake, self._progress.say)
        with _raising_signals(), self._progress.showing():
            try:
                begin()
                with poller:
                    while self._open or self._to_resubmit:
                        self._step()
            except KeyboardInterrupt:
                self._wind_down(stop=self._stops_on_interrupt)
                return INTERRUPTED_STATUS
            except _Signalled as signalled:
                self._wind_down(stop=False)
                return 128 + signalled.number
        return None

    def _step(self) -> None:
        self._wake.clear()
        if crash := self._transfers.crash or self._controls.crash:
            raise crash
        all_have_begun = all(job.phase is Phase.RUNNING for job in self._open) and not self._to_resubmit
        for job, schedule in list(self._open.items()):
            if job.is_over.is_set():
                self._close(job)
            elif job.ending is None:
                self._progress.observe(job)
                if self._detach and all_have_begun and not self._transfers.has(job):
                    closing.leave(job)
                    self._wake.set()
                else:
                    self._dispatch(job, schedule)
        self._resubmit()
        self._progress.refresh(self.jobs.values())
        if self._open or self._to_resubmit:
            time.sleep(len(self._open) * 1e-4)  # so that one pass over many jobs takes in the news of several
            self._wake.wait(_TICK_SECONDS)

    def _dispatch(self, job: Job, schedule: _Schedule) -> None:
        now, state, steps = time.monotonic(), job.request["state"], schedule.steps
        if not self._controls.has(job):
            if state == "ended":
                self._controls.add(job, partial(closing.accept_end, job))
            elif state == "ready" and now >= schedule.clock_at and (task := steps.clock_task()):
                schedule.clock_at = now + _CLOCK_TASK_SECONDS
                self._controls.add(job, task)
        if state != "ready" or self._transfers.has(job) or now < steps.retry_at:
            return
        if job.has_finished:
            self._transfers.add(job, steps.advance, _FETCH)
        elif job.phase is not Phase.RUNNING or (self._setting.streams and not self._detach):
            self._transfers.add(job, steps.advance, _START)
        elif now >= schedule.visit_at and not self._setting.streams:
            if schedule.visit_at:
                self._transfers.add(job, steps.advance, _COPY_LOG)
            schedule.visit_at, schedule.visits = now + self._visit_pause(job, schedule.visits), schedule.visits + 1

    def _visit_pause(self, job: Job, visits: int) -> float:
        """Space out the copies of a running job's log, so that a batch of any size makes about a login a second.

        The daemon tells when a real node's command has finished. A local one is only found so by a visit.
        """
        count = len(self._open)
        first, longest = (0.1, max(1.0, count / 20)) if job.is_local else (2.0, max(30.0, count))
        return min(max(first * 2.0 ** min(visits, 20), longest * count / (count + 50)), longest)

    def _close(self, job: Job) -> None:
        assert job.ending
        del self._open[job]
        is_lost = job.ending.kind is Kind.LOST and self._losses[job.plan.id] < self._retries
        if job.plan.argv and (is_lost or job.ending.kind is Kind.LAPSED):
            self._losses[job.plan.id] += is_lost
            count = f" (retry {self._losses[job.plan.id]} of {self._retries})" * is_lost
            job.tell(f"{job.ending.cause} Starting it again{count}.", is_notable=True)
            self._to_resubmit.append(job)
        else:
            self._progress.ended(job)

    def _resubmit(self) -> None:
        if not self._to_resubmit or time.monotonic() < self._resubmit_at:
            return
        self._resubmit_at, lost = time.monotonic() + _RESUBMIT_SECONDS, self._to_resubmit
        try:
            self.submit([job.plan for job in lost], {job.plan.id: job.request for job in lost})
            self.earlier_cost += sum(job.request.get("cost") or 0 for job in lost)
        except UnavailableError:
            return
        except CommandError as error:
            self._progress.say(f"error: the daemon refused the retry: {error}")
            for job in lost:
                self._progress.ended(job)
        self._to_resubmit = []

    def _wind_down(self, *, stop: bool) -> None:
        """Stop or leave every job. A second signal gives that up."""
        if stop and self._open:
            self._progress.say("Stopping. Ctrl-C again leaves at once.")
        workers = Workers(CONTROL_THREADS, self._wake)
        # Those that wait go first, or they would take the room of the others, and have nodes launched for them.
        for job in sorted(self._open, key=lambda job: job.request["state"] == "ready"):
            workers.add(job, partial(closing.stop if stop else closing.leave, job))
        try:
            for job in self._open:
                while not job.is_over.wait(_TICK_SECONDS):
                    if crash := workers.crash or self._transfers.crash or self._controls.crash:
                        raise crash
        except (KeyboardInterrupt, _Signalled):
            for job in self._open:
                if not job.is_over.is_set():
                    remedy = typed("release", job.plan.id)
                    job.tell(f"warning: it may still run, and bill. To end it: {remedy}", is_notable=True)


def taken(job_id: str) -> CommandError:
    return CommandError(
        f"request {job_id} is still open. Pick it up with `{typed('attach', job_id)}`, "
        f"end it with `{typed('release', job_id)}`, or give another --id"
    )


@contextmanager
def _raising_signals() -> Iterator[None]:
    """Make a closed terminal or a shutdown an exception, unless `nohup` or the like has had it ignored."""

    def handle(number: int, _: FrameType | None) -> None:
        raise _Signalled(number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if is_main and signal.getsignal(n) is signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
