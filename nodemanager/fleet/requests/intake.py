"""Turns accepted jobs into requests. A large batch is stored whole, as jobs, and then admitted a part at a time."""

from collections.abc import Iterable, Sequence

from nodemanager.fleet.growth import extension
from nodemanager.fleet.state.rows import BatchPart
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.transitions import RequestTransition, move_request
from nodemanager.model.commands import CommandStatus
from nodemanager.model.copying import replace
from nodemanager.model.quantities import counted, format_bytes
from nodemanager.model.requests import Job, Request


def accept(state: State, jobs: Sequence[Job], principal: str | None) -> None:
    most = state.setup.work_per_step
    if len(jobs) <= most:
        _admit(state, jobs, principal)
        return
    for start in range(0, len(jobs), most):
        part = BatchPart(f"{state.next_number('batch part'):012d}", tuple(jobs[start : start + most]), principal)
        state.intake.put(part.id, part)


def admit_a_part(state: State) -> int:
    """Admit the oldest part, and return its number."""
    part = state.intake[min(state.intake)]
    state.intake.drop(part.id)
    _admit(state, part.jobs, part.principal)
    return int(part.id)


def last_part_with(state: State, jobs: Iterable[Job]) -> str | None:
    """Return the part after which all of these jobs are requests, or None if they are already."""
    accepted = state.index.accepted
    return max((accepted[job.id].part for job in jobs if job.id in accepted), default=None)


def _admit(state: State, jobs: Iterable[Job], principal: str | None) -> None:
    for job in jobs:
        again = " Its id was that of a request that has ended." if job.id in state.requests else ""
        state.forget_request(job.id)
        time_limit = job.time_limit or state.policy.default_time_limit
        serial = state.next_number("request")
        reason = "It waits for a node."
        request = Request(job, serial, state.now, time_limit, reason=reason, principal=principal, settled_cost=0.0)
        if job.needs.runs_command:
            request = replace(request, command=CommandStatus())
        if (growable := extension.with_scratch_to_grow(job)) is not job:
            request = replace(request, job=growable, first_needs=job.needs)
        move_request(state, request, RequestTransition.SUBMIT)
        state.record("request.submitted", _describe(job) + again, request, principal=principal)


def _describe(job: Job) -> str:
    needs = job.needs
    parts = [
        counted(needs.cores, "core"),
        f"{format_bytes(needs.ram_bytes)} of ram" if needs.ram_bytes else "",
        f"{format_bytes(needs.scratch_bytes)} of scratch" if needs.scratch_bytes else "",
        f"up to {format_bytes(needs.max_scratch_bytes)} as it fills" if needs.max_scratch_bytes else "",
        counted(needs.gpus, "gpu") if needs.gpus else "",
        *(f"disk {name}" for name in needs.disks),
    ]
    return f"Request {job.id} asks for {', '.join(filter(None, parts))}."
