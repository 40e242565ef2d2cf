"""The fleet as the placement rules, the planner and `explain` all see it."""

from dataclasses import replace

from nodemanager.fleet import backoff
from nodemanager.fleet.rooms import room_on
from nodemanager.fleet.state import State
from nodemanager.model.nodes import Node
from nodemanager.model.requests import Job, Request
from nodemanager.model.sizes import Size
from nodemanager.planning.budget import size_limit
from nodemanager.planning.filtering import Room, room_refusal
from nodemanager.planning.offers import smallest_shape
from nodemanager.planning.problem import Allowed, Problem
from nodemanager.planning.scoring import RoomIndex, cost_of_a_new_node


def job_of(request: Request) -> Job:
    """With the time limit that is in force."""
    job = request.job
    return job if job.time_limit == request.time_limit else replace(job, time_limit=request.time_limit)


def best_room(state: State, job: Job) -> tuple[Room, bool] | None:
    """The best room that it fits, and whether that is worth taking."""
    best = state.index.rooms.best(job, state.now, state.policy.packing)
    return best and (best[0], _is_worth_it(state, job, best[1]))


def room_for(state: State, job: Job) -> Room | None:
    best = best_room(state, job)
    return best[0] if best and best[1] else None


def why_not_node(state: State, job: Job, node: Node) -> str | None:
    """A clause that can follow the node's name, or None if the job could go there."""
    room = room_on(state, node)
    if room is None:
        return _why_closed(state, node)
    if refusal := room_refusal(job.needs, room):
        return refusal
    alone = RoomIndex()
    alone.changed(None, room)
    best = alone.best(job, state.now, state.policy.packing)
    worth_it = best is not None and _is_worth_it(state, job, best[1])
    return None if worth_it else "has room, but keeping it running for this request would cost more than a new node"


def problem_for(state: State, jobs: tuple[Job, ...] = ()) -> Problem:
    sizes, policy, lasting = state.setup.sizes, state.policy, state.index.held_usage
    for size in state.setup.sizes_kept_warm:
        lasting = lasting.plus(smallest_shape(size), size.min_nodes)
    paused = Allowed(0, "an operator has paused launching with `down`") if state.register.value.paused else None
    limited = sizes if state.backoffs else (size for size in sizes if size.max_nodes is not None)
    return Problem(
        jobs,
        sizes,
        policy.caps,
        state.index.usage,
        allowed={size.id: limit for size in limited if (limit := _allowed(state, size))},
        allowed_in_all=paused or backoff.fleet_allowance(state),
        packing=policy.packing,
        lasting=lasting,
    )


def _is_worth_it(state: State, job: Job, added: float) -> bool:
    blocked = state.blocked
    if not added or job.needs in state.waiting_reasons or (blocked and blocked.shape):
        return True  # it is free, or no new node is to be had
    return added <= cost_of_a_new_node(job, state.setup.offers(job.needs))


def _why_closed(state: State, node: Node) -> str:
    if node.held:
        return "is held"
    if not node.staying:
        return f"is {node.state}"
    if trouble := state.troubles.get(node.id):
        return f"takes no new work, as {trouble.reason}"
    if not node.checks_in:
        return "serves only the requests that it was launched for"
    if state.register.value.paused:
        return "takes no new work while the fleet is down"
    if node.recipe != state.setup.recipes.get(node.shape.size):
        return "is of a size that has changed"
    return "is full"


def _allowed(state: State, size: Size) -> Allowed | None:
    limits = [backoff.size_allowance(state, size), size_limit(size, state.index.nodes_of_size.count(size.id))]
    return min(filter(None, limits), key=lambda limit: (limit.count, limit.passing), default=None)
