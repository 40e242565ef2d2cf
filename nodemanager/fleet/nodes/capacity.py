"""Works out a node's free room from the requests bound to it and from its reports."""

from dataclasses import replace

from nodemanager.fleet.growth import reach
from nodemanager.fleet.provisioning import warm_targets
from nodemanager.fleet.requests.leases import scratch_taken
from nodemanager.fleet.schedulers.members import is_schedulable, member_of
from nodemanager.fleet.state.rows import Heartbeat
from nodemanager.fleet.state.state import State
from nodemanager.model.nodes import Node
from nodemanager.model.reports import CHECK_IN_SECONDS
from nodemanager.model.requests import Needs, Request, RequestState
from nodemanager.model.scheduler import Member
from nodemanager.planning.feasibility import Room, empty_room, room_in
from nodemanager.planning.runtime_estimates import outlook

REPORTS_PER_SECOND = 200
LONGEST_INTERVAL = 60


def last_heartbeat(state: State, node: Node) -> Heartbeat:
    """Return the node's latest heartbeat.

    A node not heard from since the start is assumed to have all its promised scratch, until it times out.
    """
    if heartbeat := state.heartbeats.get(node.id):
        return heartbeat
    promise = _promise(state, node)
    since = max(state.cloud_sync.value.watching_since, node.ready_at or 0)
    return Heartbeat(since, promise, promise, interval=check_in_interval(state))


def check_in_interval(state: State) -> int:
    """Return the seconds between a node's reports.

    A large fleet reports less often, to leave the daemon time for other work.
    """
    return min(max(CHECK_IN_SECONDS, state.index.usage.nodes // REPORTS_PER_SECOND), LONGEST_INTERVAL)


def silence_seconds(state: State, interval: int) -> float:
    """Return how long a node that reports at this interval may be silent."""
    return state.policy.silence_timeout + 3 * (interval - CHECK_IN_SECONDS)


def health_unknown(state: State, node: Node) -> bool:
    """True after a restart, until a node that was already ready reports or times out."""
    return (
        node.checks_in
        and node.ready_at is not None
        and not (node.id in state.heartbeats or node.id in state.impairments)
    )


def room_on(state: State, node: Node) -> Room | None:
    """Return what is still allocatable on the node, or None if it takes no new work.

    Leftover directories count as free, so that a request waits for their removal and not for a new node.
    """
    if not (node.accepts_work and node.checks_in) or node.id in state.impairments or state.metadata.value.paused:
        return None
    if state.setup.has_drifted(node):
        return None
    if node.member:
        return _room_on_member(state, node)
    shape, bound = node.shape, state.requests_on(node)
    cores = shape.cores - sum(request.needs.cores for request in bound)
    if not cores or any(request.needs.exclusive for request in bound):
        return None
    heartbeat = last_heartbeat(state, node)
    placed = _scratch(state, bound, RequestState.PLACED)
    running = (request for request in bound if request.state is RequestState.READY)
    kept = sum(max(scratch_taken(state, request), request.wanted_scratch_bytes or 0) for request in running)
    unbound_bytes = scratch_capacity(state, node) - kept
    scratch = min(unbound_bytes, heartbeat.free_bytes + _leftover_bytes(node)) - placed
    ram = shape.ram_bytes - sum(request.needs.ram_bytes for request in bound)
    gpus = shape.gpus - sum(request.needs.gpus for request in bound)
    return Room(
        node.id,
        shape,
        node.role,
        cores,
        ram,
        max(scratch, 0),
        gpus,
        not bound,
        node.ready_at is not None,
        *outlook_of(bound),
        always_on=node.warm and warm_targets.wanted(state, node.role, shape.size) > 0,
        kept_for=_kept_for(state, node),
        reach_bytes=max(reach.ceiling(state, node) - sum(map(reach.spoken_for, bound)), 0),
        can_grow=reach.can_grow(node),
        can_run_commands=node.can_run_commands,
    )


def as_if_empty(state: State, node: Node) -> Room:
    room = empty_room(node.id, node.shape, node.role, node.zone, reach.ceiling(state, node))
    if node.registered_scratch_bytes is not None:  # a scheduler can't offer new jobs what was added since
        room = replace(room, scratch_bytes=node.registered_scratch_bytes)
    return replace(room, can_grow=reach.can_grow(node), can_run_commands=node.can_run_commands, member=node.member)


def _room_on_member(state: State, node: Node) -> Room | None:
    """Return a member's room by the scheduler's own count, as that decides where its jobs go."""
    if not is_schedulable(state, node):
        return None
    member, bound = member_of(state, node) or Member(), state.requests_on(node)
    room = as_if_empty(state, node)
    for needs in (member.needs, *(request.needs for request in bound)):
        room = room_in(room, needs)
    empty, kept_for = not (bound or member.busy), _kept_for(state, node)
    room = replace(room, empty=empty, ready=node.has_served, always_on=True, kept_for=kept_for)
    if bound and not (node.has_served or node.warm):  # until it joins, a job that would pin it can be sent elsewhere
        idle_at, least_life = outlook_of(bound)
        room = replace(room, always_on=False, idle_at=idle_at, least_life=least_life)
    return room if room.cores > 0 else None


def outlook_of(requests: list[Request]) -> tuple[float, float]:
    return outlook([(request.ready_at or request.placed_at or 0.0, request.time_limit) for request in requests])


def scratch_free_now(state: State, node: Node) -> int:
    """Return the scratch bytes that could be promised to a request that began now."""
    heartbeat = last_heartbeat(state, node)
    unbound_bytes = (
        scratch_capacity(state, node)
        - _scratch(state, state.requests_on(node), RequestState.READY)
        - _leftover_bytes(node)
    )
    return max(min(unbound_bytes, heartbeat.free_bytes), 0)


def scratch_free_to_allot(state: State, node: Node) -> int:
    """Return the scratch bytes that could be added to a running request now."""
    return max(scratch_free_now(state, node) - _scratch(state, state.requests_on(node), RequestState.PLACED), 0)


def scratch_capacity(state: State, node: Node) -> int:
    """Return the scratch that the node has for requests, without volumes that it has yet to take up."""
    return min(_promise(state, node), last_heartbeat(state, node).empty_free_bytes)


def _kept_for(state: State, node: Node) -> Needs | None:
    job = state.kept_for.get(node.id)
    return job.needs if job else None


def _promise(state: State, node: Node) -> int:
    growth = state.growths.get(node.id)
    return (growth.shape_before if growth else node.shape).scratch_bytes


def _scratch(state: State, requests: list[Request], request_state: RequestState) -> int:
    return sum(scratch_taken(state, request) for request in requests if request.state is request_state)


def _leftover_bytes(node: Node) -> int:
    return sum(leftover.scratch_bytes for leftover in node.leftovers)
