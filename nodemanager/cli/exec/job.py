"""What is known of one attempt at a job. `steps` moves it on, and `closing` ends it, maybe from another thread."""

import threading
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum

from nodemanager.cli.errors import CommandError
from nodemanager.cli.exec.command import Status
from nodemanager.cli.exec.endings import Ending
from nodemanager.cli.exec.login import is_simulated, open_workdir
from nodemanager.cli.exec.outputs import Output, Tail
from nodemanager.cli.exec.plan import Plan
from nodemanager.cli.exec.setting import Setting
from nodemanager.cli.exec.workdir import Workdir
from nodemanager.cli.output import Json
from nodemanager.cli.wording import epoch


class Phase(StrEnum):
    WAITING = "waiting"
    UPLOADING = "uploading"
    RUNNING = "running"
    FETCHING = "fetching"


class OverError(Exception):
    """Another thread has ended the job."""


class Job:
    def __init__(
        self, plan: Plan, request: Json, output: Output, setting: Setting, tell: Callable[["Job", str, bool], None]
    ) -> None:
        self.plan, self.request, self.output, self.setting = plan, request, output, setting
        self.phase = Phase.WAITING if request["command"]["state"] == "pending" else Phase.RUNNING
        self.is_picked_up = False  # another client began it, or may have
        self.is_detaching = False
        self.has_lost_reader = False
        self.moved_bytes = 0  # of the transfer that is under way
        self.workdir: Workdir | None = None
        self.status: Status | None = None  # of its command, once that has finished or been stopped
        self.tail = Tail()
        self.ending: Ending | None = None
        self.is_over = threading.Event()  # set once its ending has been carried out
        self.working = threading.RLock()  # held while it is moved on
        self._tell = tell
        self._may_have_begun = False
        self._deciding = threading.Lock()

    @property
    def is_local(self) -> bool:
        return self.workdir is not None and self.workdir.is_local

    @property
    def has_begun(self) -> bool:
        """Whether the command has begun, or may have."""
        was_ready = self.is_picked_up and self.request["state"] == "ready"
        return self._may_have_begun or was_ready or self.phase in (Phase.RUNNING, Phase.FETCHING)

    @property
    def has_finished(self) -> bool:
        return self.phase is Phase.FETCHING or self.request["command"]["state"] == "finished"

    @property
    def command_status(self) -> int | None:
        return self.status.exit_status if self.status else self.request["exit_status"]

    @property
    def seconds(self) -> float | None:
        """How long its command has run, or else how long its request has been ready."""
        if self.status and self.status.state == "finished":
            return self.status.seconds
        began, ended = self.request["ready_at"], self.request["ended_at"]
        return max((epoch(ended) if ended else self.setting.daemon.client.now()) - epoch(began), 0) if began else None

    def measured(self) -> Json:
        """Return its request, with the higher of the node's last report and what the command's end showed."""
        is_made_up = self.is_local if self.workdir else self.setting.may_run_here
        reported = {} if is_made_up else self.request
        peaks = {
            field: max((peak for peak in known if peak is not None), default=None)
            for field in ("ram_peak_bytes", "scratch_peak_bytes")
            for known in [(reported.get(field), getattr(self.status, field, None))]
        }
        return self.request | peaks

    def tell(self, text: str, *, is_notable: bool = False) -> None:
        self._tell(self, text, is_notable)

    def observe(self, request: Json) -> None:
        """Take a newer document. One that was overtaken on its way can't bring an ended request back."""
        if self.request["state"] == "ended":
            return
        if request["serial"] == self.request["serial"] and request["created_at"] == self.request["created_at"]:
            self.request = request
        else:
            self.request = self.request | {"state": "ended", "reason": "It has ended, and its id is now another's."}

    def has_request_ended(self) -> bool:
        """Ask the daemon, as the end of a request explains whatever has just gone wrong on its node."""
        with suppress(CommandError, KeyError):
            self.observe(self.setting.daemon.look([self.plan.id])[self.plan.id])
        return bool(self.request["state"] == "ended")

    def open(self) -> Workdir:
        """Return the directory of its request, which must be ready."""
        if self.workdir is None:
            if is_simulated(self.request) and not self.setting.may_run_here:
                raise CommandError(
                    "the daemon says that its node is simulated, but it is not a `run --local` of yours on this "
                    "machine; to run the command on this machine all the same, add --local"
                )
            self.workdir = open_workdir(self.request, self.setting.identity_file)
            if self.is_local:
                if self.plan.argv:
                    self.setting.stand_in.watch(self.request)
                self.tell(f"Its node is simulated, so the command runs on this machine, in {self.workdir.path}.")
        return self.workdir

    def check_not_over(self) -> None:
        if self.ending:
            raise OverError

    def claim_start(self) -> None:
        """Note that the command is about to be started. Raises OverError if another thread has ended the job first."""
        with self._deciding:
            self.check_not_over()
            self._may_have_begun = True

    def claim_end(self, ending: Ending) -> bool:
        """Return True to the first of the threads that would end the job. Only that one may go on."""
        with self._deciding:
            if self.ending:
                return False
            self.ending = ending
            return True
