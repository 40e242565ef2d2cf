"""Runs one job, or picks one up, with its output on this process's own streams."""

import fcntl
import json
import os
import signal
import stat
import sys
import termios
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

from nodemanager.cli.errors import CommandError, InputError
from nodemanager.cli.exec.command import Command, check_command
from nodemanager.cli.exec.downloads import Download
from nodemanager.cli.exec.endings import INTERRUPTED_STATUS, Kind, advice, last_line
from nodemanager.cli.exec.job import Job
from nodemanager.cli.exec.journal import Journal
from nodemanager.cli.exec.local_workdir import LocalWorkdir
from nodemanager.cli.exec.login import is_simulated, open_workdir
from nodemanager.cli.exec.outputs import OwnStreams
from nodemanager.cli.exec.plan import Plan, Template, single_plan
from nodemanager.cli.exec.progress import Progress
from nodemanager.cli.exec.records import Record, forget_record, load_record
from nodemanager.cli.exec.runner import Runner, taken
from nodemanager.cli.exec.setting import Setting
from nodemanager.cli.output import Json, print_json, printable, say
from nodemanager.model.job_fields import FieldsError


def run_one(template: Template, setting: Setting, *, retries: int, detach: bool, as_json: bool) -> int:
    """Run a job, and return the exit status for `exec`."""
    streams = OwnStreams(has_downloads=bool(template.downloads))
    progress = Progress(streams)
    try:
        plan = single_plan(template, progress.say)
    except FieldsError as error:
        raise InputError(str(error)) from None
    check_command(plan.argv, plan.env)
    if _has_input():
        progress.say("warning: the command gets no standard input; send it a file with --upload")
    runner = Runner(setting, progress, streams.for_attempt, retries=retries, detach=detach)

    def begin() -> None:
        earlier = {} if template.id is None else setting.daemon.look([plan.id])
        if any(document["state"] != "ended" for document in earlier.values()):
            raise taken(plan.id)
        runner.submit([plan], earlier, must_be_new=True)

    status = _sum_up(runner, runner.run(begin), progress, as_json=as_json and not detach)
    if detach and status == 0:
        if as_json:
            print_json(job_document(runner.jobs[plan.id]))
        else:
            say(printable(plan.id))
    return status


def attach_to(job_id: str, setting: Setting, downloads: Sequence[str], folder: Path | None, *, as_json: bool) -> int:
    """Pick a job up, and return the exit status for `attach`."""
    request = setting.daemon.get(job_id)
    if not request["command"]:
        raise CommandError(f"request {job_id} was not made by `exec`, so it has no command; log in with `ssh`")
    record = load_record(request)
    if record:
        key = setting.identity_file or (Path(record.identity_file) if record.identity_file else None)
        setting = replace(setting, identity_file=key, may_run_here=setting.may_run_here or record.is_local)
    if request["state"] == "ended":
        _clear_away(request, record)
    patterns = tuple(downloads or (record.downloads if record else _noted_downloads(request, setting)))
    folder = (folder or Path(record.folder if record else ".")).absolute()
    if request["state"] != "ended":
        Download(patterns, folder)  # this checks them
    # A reader that leaves does not stop a job that it only looked in on.
    streams = OwnStreams(has_downloads=True)
    progress = Progress(streams)
    with ExitStack() as stack:
        if record and record.log_folder:
            setting = replace(setting, journal=stack.enter_context(closing(Journal(Path(record.log_folder)))))
        runner = Runner(setting, progress, streams.for_attempt, stops_on_interrupt=False)
        plan = Plan(job_id, record.name if record else job_id, patterns, folder)
        signalled = runner.run(lambda: runner.add(plan, request, is_picked_up=True))
    return _sum_up(runner, signalled, progress, as_json=as_json)


def job_document(job: Job) -> Json:
    assert job.ending
    ending = {"ending": job.ending.kind, "exit_status": job.ending.command_status, "seconds": job.seconds}
    return {"id": job.plan.id, "name": job.plan.name, **ending, "request": job.measured()}


def _sum_up(runner: Runner, signalled: int | None, progress: Progress, *, as_json: bool) -> int:
    job = next(iter(runner.jobs.values()), None)
    if job is None or job.ending is None or not job.is_over.is_set():
        return signalled or INTERRUPTED_STATUS
    request = job.measured()
    if request.get("cost") is not None:
        request["cost"] += runner.earlier_cost
    if words := advice(job.ending, request):
        progress.say(words)
    if job.ending.kind is not Kind.LEFT:
        progress.say(f"Job {job.plan.id} {last_line(job.ending, request, job.seconds)}")
    if as_json:  # stdout is the command's
        with suppress(OSError):
            say(json.dumps(job_document(job)), err=True)
    return signalled or (128 + signal.SIGPIPE if job.has_lost_reader else job.ending.exit_status)


def _noted_downloads(request: Json, setting: Setting) -> list[str]:
    """Ask the node what a job that was begun on another machine is to download."""
    state = request["command"]["state"]
    if request["state"] == "ended":
        return ["*"] if request["command"]["has_downloads"] else []
    if state != "pending" and not request["command"]["has_downloads"]:
        return []
    if request["state"] == "ready" and (setting.may_run_here or not is_simulated(request)):
        with open_workdir(request, setting.identity_file) as workdir:
            if (status := Command(workdir).poll()).state != "pending":
                return list(map(str, status.notes.get("downloads", ())))
    raise CommandError(f"job {request['id']} has not begun, or not on a node that can be reached from here")


def _clear_away(request: Json, record: Record | None) -> None:
    """Do for a local job whose request has ended what a node would have done."""
    if record and record.is_local and request["node"]:
        workdir = LocalWorkdir(request)
        with suppress(CommandError):
            Command(workdir).stop()
        workdir.discard()
    forget_record(request)


def _has_input() -> bool:
    """Whether someone has piped or redirected data to this process."""
    with suppress(OSError, ValueError, AttributeError):
        found = os.fstat(sys.stdin.fileno())
        if stat.S_ISFIFO(found.st_mode):
            return any(fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))  # how much is waiting, with none read
        return stat.S_ISREG(found.st_mode) and found.st_size > 0
    return False
