"""Tells a node of its requests as leases, and acts on what it reports of them."""

import math
from dataclasses import replace

from nodemanager.fleet.state.state import State
from nodemanager.model.leases import Capability, Lease, LeaseReport, ResourceUse, user_for
from nodemanager.model.nodes import Node
from nodemanager.model.quantities import format_bytes, format_seconds
from nodemanager.model.requests import Request, RequestState

FULL_SHARE = 0.9
EMPTIED_SHARE = 0.8  # a request whose use falls below this is warned of again when it next fills
GROWN_SHARE = 0.99  # a request with this much of its maximum has nothing to speak of still to come
IDLE_SECONDS = 3600

_UNHEARD = LeaseReport()


def leases_on(state: State, node: Node) -> tuple[Lease, ...]:
    return tuple(_lease(state, node, request) for request in state.requests_on(node) if request.directory)


def user_of(node: Node, request: Request) -> str | None:
    """Return the request's own user, or None if it has no key or its node can make no users."""
    can_have_one = request.job.ssh_key and Capability.USERS in node.capabilities
    return user_for(request.directory) if can_have_one and request.directory else None


def report_on(state: State, request: Request) -> LeaseReport:
    """Return what the request's node last said of it, which is nothing until it has been heard."""
    heartbeat = state.heartbeats.get(request.node or "")
    return (heartbeat and heartbeat.leases.get(request.directory or "")) or _UNHEARD


def scratch_taken(state: State, request: Request) -> int:
    """Return what was promised to the request, or what it has used if that is more, as it may use slack."""
    return max(request.leased_scratch_bytes, report_on(state, request).use.scratch_used_bytes or 0)


def describe_use(request: Request, use: ResourceUse) -> str:
    """Return a sentence on the request's peaks against what it asked for, or nothing if they are not known."""
    peaks = [
        f"{format_bytes(peak)} of {name}{_describe_promise(asked, grown)}"
        for name, peak, asked, grown in (
            ("scratch", use.scratch_peak_bytes, request.needs.scratch_bytes, request.grown_scratch_bytes),
            ("ram", use.ram_peak_bytes, request.needs.ram_bytes, None),
        )
        if peak is not None
    ]
    return f" At its peak it used {' and '.join(peaks)}." if peaks else ""


def _describe_promise(asked_bytes: int, grown_bytes: int | None) -> str:
    parts = [f"{format_bytes(asked_bytes)} asked for"] if asked_bytes else []
    parts += [f"grown to {format_bytes(grown_bytes)}"] if grown_bytes else []
    return f" ({', '.join(parts)})" if parts else ""


def watch_use(state: State, node: Node) -> None:
    """Warn of the node's requests that are nearly out of scratch, or that seem to have been forgotten."""
    for request in state.requests_on(node):
        if request.state is RequestState.READY:
            report = report_on(state, request)
            _watch_idleness(state, _watch_scratch(state, request, report.use.scratch_used_bytes), report.idle_seconds)


def _lease(state: State, node: Node, request: Request) -> Lease:
    needs, user = request.needs, user_of(node, request)
    time_limit = None if request.time_limit is None else math.ceil(request.time_limit)
    left = time_limit if request.expires_at is None else max(math.ceil(request.expires_at - state.now), 0)
    amounts = needs.cores, needs.ram_bytes, request.leased_scratch_bytes
    login, command = (user, user and request.job.ssh_key), request.command.state if request.command else None
    return Lease(str(request.directory), request.id, *amounts, time_limit, left, *login, command)


def _watch_scratch(state: State, request: Request, used_bytes: int | None) -> Request:
    promised = request.scratch_bytes
    if used_bytes is None or not promised:
        return request
    is_full = used_bytes >= promised * (EMPTIED_SHARE if request.scratch_warned else FULL_SHARE)
    will_grow = request.wanted_scratch_bytes or (request.max_scratch_bytes or 0) * GROWN_SHARE > promised
    if will_grow and request.growth_reason is None:
        is_full = False
    if is_full == request.scratch_warned:
        return request
    if is_full:
        message = (
            f"Request {request.id} has used {format_bytes(used_bytes)} of its {format_bytes(promised)} of scratch."
        )
        state.record("request.filling", message, request, warning=True)
    return state.save_request(replace(request, scratch_warned=is_full))


def _watch_idleness(state: State, request: Request, idle_seconds: int | None) -> None:
    is_idle = request.time_limit is None and (idle_seconds or 0) >= IDLE_SECONDS
    if is_idle != request.idle_warned:
        state.save_request(replace(request, idle_warned=is_idle))
        if is_idle:
            state.record("request.idle", idle_warning(request.id), request, warning=True)


def idle_warning(request_id: str) -> str:
    idle = format_seconds(IDLE_SECONDS)
    return f"Request {request_id} has no time limit and has had no process for {idle}; it bills until it is released."
