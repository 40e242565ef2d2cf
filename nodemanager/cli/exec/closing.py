"""The ways in which a job is ended, and whether each releases its request or keeps its files on the node."""

from contextlib import suppress

from nodemanager.cli.errors import CommandError
from nodemanager.cli.exec.command import Command
from nodemanager.cli.exec.endings import Ending, Kind, request_ending
from nodemanager.cli.exec.job import Job, Phase
from nodemanager.cli.exec.outputs import ReaderGoneError
from nodemanager.cli.exec.records import forget_record
from nodemanager.cli.wording import typed

_WIND_DOWN_SECONDS = 3.0


def complete(job: Job, ending: Ending) -> None:
    """Release a job whose command has finished, and whose results have been fetched."""
    if job.claim_end(ending):
        _finish(job, ending, release=True)


def stop(job: Job) -> None:
    """Stop the command and release the request, unless it has finished and its results are still to be fetched."""
    if not job.claim_end(Ending(Kind.STOPPED)):
        return
    has_results = job.has_finished
    # A release stops a real node's command too, which spares a batch a login for each job.
    if job.has_begun and not has_results and (job.setting.streams or job.is_local or job.plan.downloads):
        with suppress(CommandError):
            job.status = Command(job.open()).stop()
            has_results = job.status.outcome == "exited"
    if has_results and job.plan.downloads:
        _finish(job, Ending(Kind.KEPT, job.command_status), release=False)
    elif has_results and job.command_status is not None:
        _finish(job, Ending(Kind.EXITED, job.command_status), release=True)
    else:
        _finish(job, Ending(Kind.STOPPED), release=True)


def leave(job: Job) -> None:
    """Let the command go on with no client. One that has not begun never would, so it is released."""
    if not job.claim_end(Ending(Kind.LEFT)):
        return
    if job.plan.argv and not job.has_begun:
        _finish(job, Ending(Kind.STOPPED), release=True)
    elif job.has_finished and job.plan.downloads and not job.is_detaching:
        _finish(job, Ending(Kind.KEPT, job.command_status), release=False)
    else:
        _finish(job, Ending(Kind.LEFT), release=False)


def accept_end(job: Job) -> None:
    """Close a job whose request has been ended by someone or something else."""
    ending = request_ending(job.request, wants_files=bool(job.plan.downloads))
    if not job.claim_end(ending):
        return
    state = job.request["command"]["state"]
    if job.workdir and job.is_local:  # there is no node to stop it
        with suppress(CommandError):
            job.status = Command(job.workdir).stop()
    elif state == "finished" or (state == "running" and not any(job.output.offsets())):
        _show_kept_output(job)
    _finish(job, ending, release=False)


def give_up(job: Job, error: Exception) -> None:
    """End after a failure of our own. Work that has begun is never released for one."""
    if job.ending or job.has_request_ended():
        return
    cause = f"error: {error}"
    if job.phase is Phase.FETCHING:
        ending, release = Ending(Kind.KEPT, job.command_status, cause), False
    elif _is_known_not_to_have_begun(job):
        ending, release = Ending(Kind.FAILED, cause=cause), True
    else:
        cause += f"\nThe job goes on. To pick it up: {typed('attach', job.plan.id)}"
        ending, release = Ending(Kind.FAILED, cause=cause), False
    if job.claim_end(ending):
        _finish(job, ending, release=release)


def _is_known_not_to_have_begun(job: Job) -> bool:
    if job.phase is Phase.RUNNING or not job.plan.argv:
        return False
    with suppress(CommandError, OSError):
        return not job.has_begun or Command(job.open()).poll().state == "pending"
    return False


def _show_kept_output(job: Job) -> None:
    if text := job.setting.daemon.kept_output(job.request):
        job.tell("Its request has ended, so only the end of its output is left.")
        with suppress(OSError, ReaderGoneError), job.output.opened() as (stdout, stderr):
            # Some of it may have been written already, and stdout must have nothing twice.
            (stderr if any(job.output.offsets()) else stdout).write(text.encode())


def _finish(job: Job, ending: Ending, *, release: bool) -> None:
    job.ending = ending
    if release or job.request["state"] == "ended":
        # The journal comes first, so that a crash can't leave a job both released and not known to have succeeded.
        if journal := job.setting.journal:
            journal.note_ended(job.plan, has_succeeded=ending.has_succeeded)
        if release:
            _release(job)
        _clear_away(job)
    elif job.workdir:
        job.workdir.close()
    job.is_over.set()


def _release(job: Job) -> None:
    try:
        job.observe(job.setting.daemon.release(job.request))
    except CommandError as error:
        remedy = typed("release", job.plan.id)
        job.tell(f"warning: it is not released, and may still bill: {error}. Run: {remedy}", is_notable=True)
        if job.workdir and job.plan.downloads:  # so that a node with no daemon stops itself
            with suppress(CommandError):
                Command(job.workdir).note_fetched()


def _clear_away(job: Job) -> None:
    job.setting.daemon.report_cut_short(job.request, job.tail.data, has_downloads=bool(job.plan.downloads))
    forget_record(job.request)
    if job.workdir:
        if job.is_local and job.working.acquire(timeout=_WIND_DOWN_SECONDS):  # a copy may still be writing
            job.working.release()
        job.workdir.discard()
        job.setting.stand_in.forget(job.request)
