"""Builds the one view of the fleet that placement, the planner and `explain` share."""

from collections.abc import Iterable
from dataclasses import replace

from nodemanager.fleet.backoff import restrictions, subnets
from nodemanager.fleet.budgets import affording, commitments
from nodemanager.fleet.disks import assignments
from nodemanager.fleet.nodes.capacity import as_if_empty, room_on
from nodemanager.fleet.provisioning import warm_targets
from nodemanager.fleet.roles import claims
from nodemanager.fleet.roles.usage import terms_of
from nodemanager.fleet.schedulers.members import gang_of
from nodemanager.fleet.state.state import State
from nodemanager.model.budgets import Standing
from nodemanager.model.nodes import Node
from nodemanager.model.requests import Job, Needs, Request, RequestState
from nodemanager.model.sizes import Size
from nodemanager.planning.disks import never_runs
from nodemanager.planning.feasibility import Room, room_refusal
from nodemanager.planning.headroom import size_limit
from nodemanager.planning.problem import Allowed, Problem, Warm
from nodemanager.planning.scoring import RoomIndex, cost_of_a_new_node


def job_of(request: Request) -> Job:
    """Return the request's job with the time limit that is now in force."""
    job = request.job
    return job if job.time_limit == request.time_limit else replace(job, time_limit=request.time_limit)


def best_room(state: State, job: Job) -> tuple[Room, bool] | None:
    """Return the best room that the job fits, and whether it is worth taking and can be paid for."""

    def accepts(room: Room) -> bool:
        if _is_too_doubtful(state, job, room):
            return False
        return not job.needs.disks or assignments.refusal(state, job, state.nodes[room.node]) is None

    if affording.why_spent(state, job.needs.role):
        return None
    is_picky = job.needs.disks or state.backoffs
    best = state.index.rooms.best(job, state.now, state.policy.packing, accepts if is_picky else None)
    if best and not can_pay_for(state, job, best[0]):
        rooms, packing = state.index.rooms, state.policy.packing
        dear, best = best[0], rooms.best(job, state.now, packing, lambda r: accepts(r) and can_pay_for(state, job, r))
        if best is None:
            return dear, False
    return best and (best[0], _is_worth_it(state, job, best[1]))


def can_pay_for(state: State, job: Job, room: Room) -> bool:
    is_budgeted = commitments.is_budgeted(state, room.role)
    return not is_budgeted or affording.placement_refusal(state, job, state.nodes[room.node]) is None


def room_for(state: State, job: Job) -> Room | None:
    best = best_room(state, job)
    return best[0] if best and best[1] else None


def why_not_node(state: State, job: Job, node: Node) -> str | None:
    """Say why the job can't go on this node, in a clause that can follow the node's name; None if it can."""
    room = room_on(state, node)
    if room is None:
        return _why_closed(state, node)
    if refusal := room_refusal(job.needs, room) or assignments.refusal(state, job, node):
        return refusal
    if _is_too_doubtful(state, job, room):
        return "is still booting, and is of a shape that has failed"
    if because := affording.placement_refusal(state, job, node):
        return f"has room, but {because}"
    alone = RoomIndex()
    alone.changed(None, room)
    best = alone.best(job, state.now, state.policy.packing)
    worth_it = best is not None and _is_worth_it(state, job, best[1])
    return None if worth_it else "has room, but keeping it running for this request would cost more than a new node"


def problem_for(state: State, jobs: tuple[Job, ...] = (), warm: Warm | None = None) -> Problem:
    """Describe the fleet for a plan. One that is only for the `warm` nodes that are lacking is not told of others."""
    zones = {job.needs.zone for job in jobs}
    sizes, policy = state.setup.sizes, state.policy
    paused = Allowed(0, "an operator has paused launching with `down`") if state.metadata.value.paused else None
    limited = sizes if subnets.any_barred(state) else (size for size in sizes if size.max_nodes is not None)
    kept_warm = wanted = warm_targets.all_wanted(state) if warm is None else warm
    if state.spent_budgets:
        kept_warm = {key: count for key, count in kept_warm.items() if not affording.why_spent(state, key[0])}
    return Problem(
        jobs,
        sizes,
        policy.caps,
        dict(state.index.usage_of),
        allowed={size.id: limit for size in limited if (limit := _allowed(state, size))},
        allowed_in_all=paused,
        restrictions=restrictions.for_planning(state),
        packing=policy.packing,
        terms=terms_of(state),
        held=warm_targets.charge_pools(state, dict(state.index.held_usage_of)),
        kept_warm=kept_warm,
        warm_shapes=dict(state.index.warm_shapes),
        warm_volume_nodes=_warm_volume_nodes(state),
        disks=state.disks.copy(),
        disk_obstacles={name: reason for name in state.disks if (reason := assignments.obstacle(state, name))},
        zone_obstacles=_zone_obstacles(state, zones),
        budgets=_standings(state, jobs, wanted),
        gangs=_gangs(state, jobs) if state.budgets else {},
    )


def why_never(state: State, needs: Needs) -> str | None:
    return never_runs(needs, state.setup.sizes, state.disks.copy())


def _standings(state: State, jobs: tuple[Job, ...], wanted: Warm) -> dict[str, Standing]:
    if not state.budgets:
        return {}
    warm = (*(role for role, _ in wanted), *(pool.role for pool in state.setup.settings.pools))
    return affording.standings_over(state, dict.fromkeys((*(job.needs.role for job in jobs), *warm)))


def _gangs(state: State, jobs: tuple[Job, ...]) -> dict[str, str]:
    """Return the gang of each part that waits, as those that the planner is not shown must be paid for too."""
    shown = {gang_of(job.id) for job in jobs if job.needs.pool} - {None}
    parts = ((name, gang_of(name)) for name in (state.index.mirrored if shown else ()))
    return {
        name: gang
        for name, gang in parts
        if gang and gang in shown and state.requests[name].state is RequestState.WAITING
    }


def _warm_volume_nodes(state: State) -> dict[str, Room]:
    holders = {row.disk: state.nodes.get(row.node) for row in state.attachments.values() if not row.leaving}
    return {
        name: as_if_empty(state, node)
        for name, node in holders.items()
        if node and name in node.shape.disks and not warm_targets.is_spare(state, node)
    }


def _zone_obstacles(state: State, zones: Iterable[str | None]) -> dict[tuple[str, str], str]:
    pinned = sorted(filter(None, {*zones, *(disk.zone for disk in state.disks.values())}))
    pairs = ((size, zone) for zone in pinned for size in state.setup.sizes)
    return {(size.id, zone): reason for size, zone in pairs if (reason := subnets.obstacle(state, size, zone))}


def _is_too_doubtful(state: State, job: Job, room: Room) -> bool:
    """True if the room's node may well fail to boot, and the job has not yet been refused a new node."""
    if room.ready or job.needs in state.waiting_reasons:
        return False
    return restrictions.is_in_doubt(state, room.shape)


def _is_worth_it(state: State, job: Job, added: float) -> bool:
    if not added or job.needs in state.waiting_reasons or claims.ahead_of(state, job.needs.role):
        return True  # it is free, or no new node is to be had
    if job.id in state.unfunded:
        return True  # it can't pay for a new node
    if any(name in state.attachments for name in job.needs.disks):
        return True  # no other node can have its volume
    return added <= cost_of_a_new_node(job, state.setup.offers(job.needs))


def _why_closed(state: State, node: Node) -> str:
    if node.held:
        return "is held"
    if not node.accepts_work:
        return f"is {node.state}"
    if impairment := state.impairments.get(node.id):
        return f"takes no new work, as {impairment.reason}"
    if not node.checks_in:
        return "serves only the requests that it was launched for"
    if state.metadata.value.paused:
        return "takes no new work while the fleet is down"
    if state.setup.has_drifted(node):
        return "is of a size that has changed"
    return "is full"


def _allowed(state: State, size: Size) -> Allowed | None:
    if reason := subnets.obstacle(state, size):
        return Allowed(0, reason)
    return size_limit(size, state.index.nodes_of_size.count(size.id))
