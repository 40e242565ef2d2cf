"""Submits, extends and releases requests, and enforces their time limits."""

from dataclasses import replace

from nodemanager.fleet.budgets import affording, commitments
from nodemanager.fleet.events import Extend, Refusal, RefusedError, Release, Submit
from nodemanager.fleet.growth import extension
from nodemanager.fleet.provisioning.planner_input import why_never
from nodemanager.fleet.requests import intake
from nodemanager.fleet.requests.binding import end_request
from nodemanager.fleet.requests.lookup import existing
from nodemanager.fleet.roles.depth import check_depth
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due, Topic
from nodemanager.model.leases import GRACE_SECONDS
from nodemanager.model.quantities import format_seconds, format_time
from nodemanager.model.requests import EndCause, Job, Request, RequestState
from nodemanager.model.roles import any_matches

MAX_OPEN_REQUESTS = 250_000
LATE_SECONDS = 5.0  # a daemon that comes to a limit later than this was not watching
NOTICE_SECONDS = 900.0  # or half of a shorter limit


def submit(state: State, event: Submit) -> set[str]:
    """Accept all of the jobs or none, and return the ids that are new."""
    new = _new_jobs(state, event)
    check_depth(state, dict.fromkeys(job.needs.role for job in new))
    open_requests = len(state.requests) - state.index.requests_in.count(RequestState.ENDED) + len(state.index.accepted)
    if new and open_requests + len(new) > MAX_OPEN_REQUESTS:
        message = f"At most {MAX_OPEN_REQUESTS:,} requests may be open at once; try again when some have ended."
        raise RefusedError(Refusal.UNAVAILABLE, message)
    if misfit := state.setup.size_index.first_misfit(new, state.disks.copy()):
        raise RefusedError(Refusal.NEVER_FITS, f"Request {misfit.id} can never fit. {why_never(state, misfit.needs)}")
    intake.accept(state, new, event.principal)
    return {job.id for job in new}


def extend(state: State, event: Extend) -> None:
    request = existing(state, event.request)
    if request.state is RequestState.ENDED:
        raise RefusedError(Refusal.CONFLICT, f"Request {request.id} can't be extended. {request.reason}")
    names_scratch = event.scratch_bytes is not None or event.max_scratch_bytes is not None
    if names_scratch:
        extension.check(state, request, event)
    if event.time_limit is not None:
        _set_time_limit(state, request, event.time_limit, event.principal)
    if names_scratch:
        extension.record(state, state.requests[request.id], event)


def _set_time_limit(state: State, request: Request, time_limit: float, principal: str | None) -> None:
    extended = replace(request, time_limit=time_limit, grace_until=None, end_announced=False)
    limit = format_seconds(time_limit)
    if extended.expires_at is not None and extended.expires_at <= state.now:
        message = f"A time_limit of {limit} has already passed for request {request.id}; release it to end it."
        raise RefusedError(Refusal.CONFLICT, message)
    if because := affording.extension_refusal(state, request, time_limit):
        raise RefusedError(Refusal.CONFLICT, f"Request {request.id} can't be extended because {because}.")
    state.save_request(extended)
    commitments.refresh(state, request.node or "")
    state.record("request.extended", f"Request {request.id} may now run for {limit}.", request, principal=principal)


def release(state: State, event: Release) -> None:
    request = existing(state, event.request, event.serial)
    if request.state is not RequestState.ENDED:
        end_request(state, request, EndCause.RELEASED, "it was released", event.principal)


def expire(state: State, due: Due) -> None:
    """End the requests whose time limits have run out, and warn of those that soon will."""
    for request_id in due.requests:
        request = state.requests.get(request_id)
        if request is None:
            continue
        if request.state is RequestState.ENDED:
            state.workqueue.touch(Topic.FORGET)
        elif request.expires_at is not None and state.setup.ends_overdue:
            _watch_limit(state, request, request.expires_at)
        if request.needs not in state.index.waiting:
            state.waiting_reasons.drop(request.needs)


def _watch_limit(state: State, request: Request, expires_at: float) -> None:
    time_limit = request.time_limit or 0
    notice_at = expires_at - min(NOTICE_SECONDS, time_limit / 2)
    if expires_at <= max(state.cloud_sync.value.watching_since, state.now - LATE_SECONDS):
        request = replace(request, grace_until=state.now + GRACE_SECONDS)
        _announce_end(state, request, "passed its time limit while the daemon was not watching, so it ends")
    elif expires_at <= state.now:
        end_request(state, request, EndCause.TIME_LIMIT, f"its time limit of {format_seconds(time_limit)} ran out")
    elif request.end_announced and notice_at > state.now and expires_at != request.grace_until:
        # The clock was fast when the end was announced, and has been put right.
        state.save_request(replace(request, grace_until=None, end_announced=False))
        state.workqueue.wake_request(request.id, notice_at)
    elif request.end_announced:
        state.workqueue.wake_request(request.id, expires_at)
    elif notice_at <= state.now:
        _announce_end(state, request, "reaches its time limit")
    else:
        state.workqueue.wake_request(request.id, notice_at)


def _announce_end(state: State, request: Request, what: str) -> None:
    at = request.expires_at or state.now
    when = f"in {format_seconds(at - state.now)}, at {format_time(at)}"
    message = f"Request {request.id} {what} {when}; its files are then removed, unless it is extended."
    state.record("request.expiring", message, state.save_request(replace(request, end_announced=True)), warning=True)


def _new_jobs(state: State, event: Submit) -> list[Job]:
    new: dict[str, Job] = {}
    for job in event.jobs:
        if accepted := state.index.accepted.get(job.id):
            first = accepted.job
        elif (known := state.requests.get(job.id)) and not _gives_way(known, event):
            first = known.submitted_job
        else:
            first = new.setdefault(job.id, job)
        if first is not job and first != job:
            raise RefusedError(Refusal.CONFLICT, f"Request {job.id} already exists with other fields; use a new id.")
    return list(new.values())


def _gives_way(known: Request, event: Submit) -> bool:
    """True if the caller has asked for this very request's id, and may have it. A repeated call names an older one."""
    is_named = event.replaces.get(known.id) == known.serial
    return is_named and known.state is RequestState.ENDED and any_matches(event.roles, known.needs.role)
