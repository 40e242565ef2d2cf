"""Moves a job on: uploads, starts and follows its command, and downloads, across any loss of the connection."""

import time
from collections.abc import Callable
from contextlib import suppress

from nodemanager.cli.errors import CommandError
from nodemanager.cli.exec import closing
from nodemanager.cli.exec.command import Command, Invocation, Status
from nodemanager.cli.exec.endings import Ending, Kind, command_ending
from nodemanager.cli.exec.job import Job, OverError, Phase
from nodemanager.cli.exec.login import NoHostKeysError
from nodemanager.cli.exec.outputs import ReaderGoneError, Tailed
from nodemanager.cli.exec.results import Results
from nodemanager.cli.exec.time_limits import SpareTime
from nodemanager.cli.exec.workdir import ConnectionLostError, LoginRefusedError, Workdir
from nodemanager.cli.wording import files_and_bytes, typed
from nodemanager.model.commands import end_of_output

_FIRST_LOGIN_SECONDS = 120.0  # after this, a node that has never been reached is given up
_REFUSED_SECONDS = 10.0  # a node that has just ended may refuse logins before the daemon knows
_DOWNLOAD_OUTAGE_SECONDS = 600.0
_LONGEST_RETRY_SECONDS = 10.0


class Steps:
    """`advance` does the work, in one thread at a time. Another thread may end the job meanwhile."""

    def __init__(self, job: Job) -> None:
        self.retry_at = 0.0
        self._job, self._daemon = job, job.setting.daemon
        self._results: Results | None = None
        self._spare = SpareTime()
        self._is_uploaded = self._is_out_of_time = False
        self._cut_off_since: float | None = None

    def advance(self) -> None:
        """Do all that can be done now, for a request that is ready."""
        job = self._job
        with job.working:
            try:
                job.check_not_over()
                self._advance(job.open())
            except OverError:
                pass
            except ReaderGoneError:
                job.has_lost_reader = True
                closing.stop(job)
            except (ConnectionLostError, NoHostKeysError) as error:
                self._retry_later(error)
            except (CommandError, OSError) as error:
                closing.give_up(job, error)
            finally:
                if job.workdir and not job.setting.streams:
                    job.workdir.close()

    def clock_task(self) -> Callable[[], None] | None:
        """Return what the time limit calls for now, if anything."""
        job = self._job
        if not job.plan.downloads or job.phase not in (Phase.RUNNING, Phase.FETCHING):
            return None
        request, now = job.request, self._daemon.client.now()
        if limit := self._spare.limit_to_ask(request, now, has_finished=job.has_finished):
            return lambda: self._daemon.extend(request, limit)
        return self._stop_at_limit if not job.has_finished and self._spare.is_in_use(request, now) else None

    def _advance(self, workdir: Workdir) -> None:
        job = self._job
        if job.phase is not Phase.FETCHING:
            command = Command(workdir, *job.output.offsets())
            start = self._prepare(workdir, command) if job.phase is not Phase.RUNNING else None
            if job.is_detaching and start:
                command.start(start)
                self._note_begun()
                return
            with job.output.opened() as (stdout, stderr):
                sinks = Tailed(stdout, job.tail), Tailed(stderr, job.tail)
                status = command.follow(*sinks, wait=job.setting.streams, start=start, on_begun=self._note_begun)
            if status.state != "finished":
                self.retry_at = time.monotonic() + (1.0 if status.state == "pending" else 0.0)
                return
            job.check_not_over()
            job.status, job.phase = status, Phase.FETCHING
            self._report_finished(status, has_downloads=bool(job.plan.downloads))
        assert job.status
        self._collect(workdir, job.status)

    def _prepare(self, workdir: Workdir, command: Command) -> Invocation | None:
        """Upload, and return what is to be started. Nothing is, if that is for another client to do."""
        job, plan = self._job, self._job.plan
        if not plan.argv or (job.is_picked_up and command.poll().state != "pending"):
            return None
        if (upload := plan.upload) and not self._is_uploaded:
            if job.phase is Phase.WAITING:
                job.tell(f"Uploading {files_and_bytes(upload.file_count, upload.size_bytes)}.")
            job.phase = Phase.UPLOADING
            upload.send(workdir, self._note_progress)
            self._is_uploaded, job.moved_bytes = True, 0
        workdir.command(["true"])  # this connects, so that a node that is never reached is known to have run nothing
        job.claim_start()
        return Invocation(plan.argv, plan.env, bool(plan.downloads), {"downloads": list(plan.downloads)})

    def _collect(self, workdir: Workdir, status: Status) -> None:
        ending = command_ending(status.outcome, status.exit_status)
        if status.outcome == "stopped" and self._is_out_of_time:
            ending = Ending(Kind.OUT_OF_TIME)
        elif ending.kind is Kind.LOST and self._job.has_request_ended():
            return
        if self._job.plan.downloads:
            self._download(workdir, has_succeeded=ending.has_succeeded)
            self._report_finished(status, has_downloads=False)
        closing.complete(self._job, ending)

    def _download(self, workdir: Workdir, *, has_succeeded: bool) -> None:
        job = self._job
        self._results = self._results or Results(job.plan, job.setting.journal)
        fetched, warnings = self._results.fetch(workdir, self._note_progress)
        job.moved_bytes = 0
        for warning in warnings:
            job.tell(f"warning: {warning}", is_notable=True)
        if fetched.files:
            job.tell(f"Downloaded {files_and_bytes(len(fetched.files), fetched.size_bytes)}, to {job.plan.folder}.")
        if fetched.unmatched:
            problem = f"nothing matches --download {', '.join(fetched.unmatched)}"
            if has_succeeded:  # it may be a typo, and the results would go with the node
                look = typed("ssh", job.plan.id)
                raise CommandError(f"{problem}. Look with `{look}`, and give `attach` a --download of its own")
            job.tell(f"warning: {problem}")

    def _report_finished(self, status: Status, *, has_downloads: bool) -> None:
        output = self._job.tail.data
        self._daemon.report(
            self._job.request,
            state="finished",
            outcome=status.outcome,
            exit_status=status.exit_status,
            has_downloads=has_downloads,
            scratch_peak_bytes=status.scratch_peak_bytes,
            ram_peak_bytes=status.ram_peak_bytes,
            **({"output": end_of_output(output)} if output else {}),
        )

    def _stop_at_limit(self) -> None:
        job, self._is_out_of_time = self._job, True
        with suppress(CommandError):  # it is tried again
            Command(job.open()).stop()
            job.request = job.request | {"command": job.request["command"] | {"state": "finished"}}

    def _note_begun(self) -> None:
        job = self._job
        self._note_contact()
        if job.phase is not Phase.RUNNING:
            job.phase = Phase.RUNNING
            if job.is_local or job.is_detaching:
                self._daemon.report(job.request, state="running", has_downloads=bool(job.plan.downloads))

    def _note_progress(self, moved_bytes: int) -> None:
        self._job.check_not_over()
        self._note_contact()
        self._job.moved_bytes = moved_bytes

    def _note_contact(self) -> None:
        if self._cut_off_since is not None:
            self._cut_off_since = None
            self._job.tell("Connected again.")

    def _retry_later(self, error: CommandError) -> None:
        job = self._job
        if job.ending:
            return
        if self._cut_off_since is None:
            self._cut_off_since = time.monotonic()
            job.tell(f"warning: {error}; trying again", is_notable=True)
        outage = time.monotonic() - self._cut_off_since
        if outage > _patience_seconds(job, error):
            closing.give_up(job, error)
        self.retry_at = time.monotonic() + min(0.2 + outage / 2, _LONGEST_RETRY_SECONDS)


def _patience_seconds(job: Job, error: CommandError) -> float:
    """Return how long an outage may last. A command that runs is waited for until its request ends."""
    if isinstance(error, LoginRefusedError):
        return _REFUSED_SECONDS
    if job.phase is Phase.FETCHING:
        return _DOWNLOAD_OUTAGE_SECONDS
    return float("inf") if job.has_begun else _FIRST_LOGIN_SECONDS
