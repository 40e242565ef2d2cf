"""Shows why a job waits in its AdminComment, which users can read and can't write. Their own Comment is not touched."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from nodemanager.model.scheduler import JobComment
from nodemanager.model.settings import SchedulerSettings
from nodemanager.slurm.commands import run_command
from nodemanager.slurm.replies import JobRecord, has_ended, number, words

# What stands before this is the site's own, and is kept. Slurm won't edit a job that has ended, so these words must
# stay true of one that ends before its reason is removed.
MARK = "nodemanager, while pending: "
LONGEST_REASON = 500
_TASKS_PER_EDIT = 200


@dataclass(frozen=True, slots=True)
class Edit:
    target: str  # one job or some tasks of one array, which is one call to the controller
    text: str

    @property
    def is_removal(self) -> bool:
        return MARK not in self.text


def comments_of(jobs: Iterable[JobRecord]) -> tuple[JobComment, ...]:
    """List the comments that jobs have, and the pending tasks of arrays. Other jobs are left out."""
    return tuple(
        JobComment(
            str(number(job.array_job_id) or job.job_id), tasks_of(job), "PENDING" in states, job.admin_comment or ""
        )
        for job in jobs
        if (job.admin_comment or job.array_job_id)
        and not has_ended(states := words(job.job_state))
        and (job.admin_comment or (number(job.array_job_id) and "PENDING" in states))
    )


def edits_for(comments: Sequence[JobComment], reasons: Mapping[str, str]) -> Iterator[Edit]:
    """Yield the edits that would show these reasons and no others, the most urgent first.

    A reason that has become false is removed first. Then come the jobs that have been told nothing, and then the rest.
    """
    tasks: dict[tuple[int, str, str], list[str]] = {}
    unlisted = dict(reasons)
    for comment in comments:
        unlisted.pop(comment.job, None)
        reason = reasons.get(comment.job) if comment.is_pending else None
        has_ours = MARK in comment.text
        if (reason or has_ours) and (text := _with_reason(comment.text, reason)) != comment.text:
            urgency = 0 if reason is None else 2 if has_ours else 1
            tasks.setdefault((urgency, comment.job, text), []).append(comment.tasks)
    untold = (((1, job, _with_reason("", reason)), [""]) for job, reason in unlisted.items())
    places = {job: place for place, job in enumerate(reasons)}
    for (_, job, text), ranges in sorted(chain(tasks.items(), untold), key=lambda e: (e[0][0], places.get(e[0][1], 0))):
        for start in range(0, len(ranges), _TASKS_PER_EDIT):
            some = ",".join(ranges[start : start + _TASKS_PER_EDIT])
            yield Edit(f"{job}_[{some}]" if some else job, text)


def make_edit(scheduler: SchedulerSettings, edit: Edit) -> None:
    """Change a comment. Raises SchedulerError, as when the job has just ended."""
    run_command(scheduler, "scontrol", "update", f"JobId={edit.target}", f"AdminComment={edit.text}")


def _with_reason(text: str, reason: str | None) -> str:
    own = text.partition(MARK)[0].removesuffix(" ") if MARK in text else text
    if reason is None:
        return own
    # A reason may quote a user's words, or a node's. It must stay one line on other users' terminals.
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in reason[:LONGEST_REASON]).split())
    return f"{own} {MARK}{line}" if own else f"{MARK}{line}"


def tasks_of(job: JobRecord) -> str:
    """Name a record's tasks. Slurm would split the record of an array's pending tasks if given only some of them."""
    if not number(job.array_job_id):
        return ""
    if not job.array_task_string:
        return str(number(job.array_task_id))
    ranges = job.array_task_string.partition("%")[0].split(",")
    return f"{ranges[0].partition('-')[0]}-{ranges[-1].partition(':')[0].rpartition('-')[2]}"
