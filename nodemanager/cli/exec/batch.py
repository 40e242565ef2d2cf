"""Runs a job for each row of a sample sheet that has not succeeded yet."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from time import monotonic, time

from nodemanager.cli.exec.batch_progress import BatchProgress, state_of
from nodemanager.cli.exec.command import check_command
from nodemanager.cli.exec.endings import OWN_FAILURE_STATUS, Kind, advice, dollars, request_ending, what_happened
from nodemanager.cli.exec.job import Job
from nodemanager.cli.exec.journal import Journal
from nodemanager.cli.exec.outputs import LogFiles
from nodemanager.cli.exec.plan import Plan, Template
from nodemanager.cli.exec.rows import MAX_ROWS, row_plans
from nodemanager.cli.exec.runner import Runner
from nodemanager.cli.exec.setting import Setting
from nodemanager.cli.exec.single import job_document
from nodemanager.cli.exec.uploads import Upload
from nodemanager.cli.output import Json, print_json
from nodemanager.cli.wording import by_state, typed
from nodemanager.model.quantities import counted, format_seconds

_COMMANDS_OWN = (Kind.EXITED, Kind.OUT_OF_MEMORY, Kind.OUT_OF_SCRATCH, Kind.OUT_OF_TIME)


def run_each(
    template: Template,
    file: str,
    logs: Path | None,
    setting: Setting,
    *,
    retries: int,
    detach: bool,
    redo_changed: bool,
    as_json: bool,
) -> int:
    """Run the rows, and return the exit status: 125 after any failure of our own, or else 1 if a command failed."""
    began, progress = monotonic(), BatchProgress()
    logs = logs or Path("nodemanager-logs", "stdin" if file == "-" else Path(file).stem)
    plans = row_plans(template, file, logs, progress.say)
    for plan in plans:
        check_command(plan.argv, plan.env)
    with closing(Journal(logs)) as journal:
        changed = _changed_uploads(plans, journal)
        to_do = [plan for plan in plans if not journal.has_succeeded(plan) or (redo_changed and plan.id in changed)]
        setting = replace(setting, journal=journal, streams=False)
        runner = Runner(
            setting, progress, lambda plan: LogFiles(*journal.log_paths(plan)), retries=retries, detach=detach
        )
        earlier = len(plans) - len(to_do)
        before = f", of which {earlier:,} succeeded before" if earlier else ""
        progress.say(f"{counted(len(plans), 'row')}{before}. Their logs are in {logs}.")
        signalled = runner.run(lambda: _begin(to_do, runner, setting, journal, progress))
        jobs = [job for job in runner.jobs.values() if job.is_over.is_set()]
        _list_failures(jobs, journal, progress)
    if changed and not redo_changed:
        progress.say(
            f"warning: {counted(len(changed), 'row')} succeeded before {next(iter(changed.values()))} or another "
            "upload changed. To run such rows again, add --redo-changed."
        )
    counts = Counter({"succeeded": earlier}) + Counter(map(state_of, jobs))
    if counts["left"]:
        progress.say("The same command, without --detach, picks up the jobs that are left running.")
    cost = runner.earlier_cost + sum(job.request.get("cost") or 0 for job in jobs)
    progress.say(f"Jobs: {by_state(counts)}. This took {format_seconds(monotonic() - began)} and cost {dollars(cost)}.")
    if as_json:
        print_json({"jobs": list(map(job_document, jobs)), "succeeded_before": earlier})
    failures = [job.ending.kind for job in jobs if job.ending and job.ending.exit_status]
    if any(kind not in _COMMANDS_OWN for kind in failures):
        return signalled or OWN_FAILURE_STATUS
    return signalled or int(bool(failures))


def _changed_uploads(plans: Sequence[Plan], journal: Journal) -> dict[str, Path]:
    """Return, for each job that has succeeded, an upload that has been written since, other than by a download."""

    @cache
    def changed(upload: Upload, since: float) -> Path | None:
        return next((path for path in upload.written_between(since, time()) if not journal.is_result(path)), None)

    return {
        plan.id: path
        for plan in plans
        if plan.upload and journal.has_succeeded(plan)
        if (path := changed(plan.upload, journal.submitted_at.get(plan.id, 0)))
    }


def _begin(plans: Sequence[Plan], runner: Runner, setting: Setting, journal: Journal, progress: BatchProgress) -> None:
    """Pick up the jobs that an earlier run has left, and submit the rest together."""
    if not plans and not journal.unsettled:
        return
    ids = [plan.id for plan in plans]
    known = setting.daemon.look(ids) if ids else {}
    if others := sorted(journal.unsettled.keys() - set(ids))[:MAX_ROWS]:
        _warn_of_others(setting.daemon.look(others), progress)
    fresh, picked = [], []
    for plan in plans:
        request = known.get(plan.id)
        if request and request["state"] in ("waiting", "placed") and journal.unsettled.get(plan.id) != plan.fields:
            request = known[plan.id] = setting.daemon.release(request)  # it is to have other room than it waits for
        if request and (request["state"] != "ended" or _has_succeeded_unseen(plan, request, journal)):
            picked.append((plan, request))
        else:
            fresh.append(plan)
    if fresh:
        runner.submit(fresh, known)
    if picked:
        progress.say(f"Picking up {counted(len(picked), 'job')} from an earlier run.")
    for plan, request in picked:
        runner.add(plan, request, is_picked_up=True)


def _has_succeeded_unseen(plan: Plan, request: Json, journal: Journal) -> bool:
    if plan.id not in journal.unsettled or plan.downloads:
        return False
    return request_ending(request, wants_files=False).has_succeeded


def _warn_of_others(requests: dict[str, Json], progress: BatchProgress) -> None:
    if ids := [job_id for job_id, request in requests.items() if request["state"] != "ended"]:
        progress.say(
            f"warning: an earlier run, with another command or other rows, has left {counted(len(ids), 'job')} open. "
            f"To end what it left: {typed('release', *ids)}"
        )


def _list_failures(jobs: Sequence[Job], journal: Journal, progress: BatchProgress) -> None:
    failed = [job for job in jobs if state_of(job) == "failed"]
    if failed:
        progress.say("Failed:")
    for job in failed:
        assert job.ending
        log = journal.log_paths(job.plan)[1]
        lines = [f"{job.plan.name} {what_happened(job.ending)}" + (f"; see {log}" if log.exists() else "")]
        lines += [f"  {line}" for line in advice(job.ending, job.request).splitlines()]
        progress.say("\n".join(f"  {line}" for line in lines))
    if failed:
        progress.say("The same command again does only the rows that have not succeeded.")
    if len(kept := [job.plan.id for job in failed if job.ending and job.ending.kind is Kind.KEPT]) > 1:
        progress.say(
            f"warning: {len(kept):,} jobs still bill, to keep their files. The same command fetches them, with another "
            f"--download or --to if need be. To give them all up: {typed('release', *kept)}"
        )
