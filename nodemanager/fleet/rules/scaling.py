"""Asks the planner for new nodes, and turns its plan into launches that are stored before any call is made."""

from dataclasses import replace

from nodemanager.fleet import backoff
from nodemanager.fleet.agenda import Due, Topic
from nodemanager.fleet.commands import MakePlan
from nodemanager.fleet.events import PlanFailed, Planned
from nodemanager.fleet.intents import intend
from nodemanager.fleet.state import State
from nodemanager.model.requests import Job, RequestState
from nodemanager.model.roles import DEFAULT_ROLE
from nodemanager.model.shaping import shape_of
from nodemanager.model.sizes import Size
from nodemanager.planning.budget import Budget
from nodemanager.planning.problem import Allowed, PlannedNode, Problem


def scale_up(state: State, due: Due) -> None:
    if Topic.PLAN not in due.topics:
        return
    # Until the cloud has been listed, nodes unknown to this state may be using up the caps.
    if state.planning.value or state.sight.value.listed_at is None:
        state.plan_wanted.set(True)
        return
    state.plan_wanted.set(False)
    for row in state.backoffs.values():
        if row.until > state.now:
            state.agenda.wake(Topic.PLAN, row.until)
    if _keep_minimums(state):
        state.agenda.touch(Topic.PLAN)  # waiting requests get a look at those nodes first
    elif state.index.waiting:
        waiting = (state.requests[request_id] for request_id in state.index.requests_in[RequestState.WAITING])
        jobs = (replace(r.job, time_limit=r.time_limit) for r in sorted(waiting, key=lambda request: request.serial))
        state.planning.set(state.setup)
        state.commands.append(MakePlan(_problem(state, tuple(jobs))))


def planned(state: State, event: Planned) -> None:
    """The world has moved while the plan was made, so each of its nodes is checked again."""
    same_setup = state.planning.value is state.setup
    state.planning.set(False)
    budget, accepted = Budget(_problem(state)), []
    for node in event.plan.nodes if same_setup else ():
        if all(_still_waits(state, job) for job in node.jobs) and budget.refusal(node.shape) is None:
            budget.spend(node.shape)
            accepted.append(node)
    intend(state, accepted)
    for needs, reason in event.plan.unplaced.items():
        if needs in state.index.waiting and state.waiting_reasons.get(needs) != reason:
            state.waiting_reasons.put(needs, reason)
            request = state.requests[state.index.waiting.first(needs)]
            state.record("request.waiting", f"Request {request.id} has no node yet. {reason}", request)
    if state.plan_wanted.value or not same_setup or len(accepted) < len(event.plan.nodes):
        state.agenda.touch(Topic.PLAN)


def plan_failed(state: State, event: PlanFailed) -> None:
    state.planning.set(False)
    state.agenda.wake(Topic.PLAN, state.now + state.policy.poll_time)


def _still_waits(state: State, job: Job) -> bool:
    request = state.requests.get(job.id)
    return request is not None and request.state is RequestState.WAITING and request.needs == job.needs


def _keep_minimums(state: State) -> bool:
    short = [size for size in state.setup.sizes if state.index.staying[size.id] < size.min_nodes]
    if not short:
        return False
    budget, nodes = Budget(_problem(state)), []
    for size in short:
        shape = shape_of(size)
        for _ in range(size.min_nodes - state.index.staying[size.id]):
            if budget.refusal(shape) is None:
                budget.spend(shape)
                nodes.append(PlannedNode(shape, DEFAULT_ROLE, (), f"{size.id} has min_nodes = {size.min_nodes}."))
    intend(state, nodes)
    return bool(nodes)


def _problem(state: State, jobs: tuple[Job, ...] = ()) -> Problem:
    sizes = state.setup.sizes
    allowed = {size.id: limit for size in sizes if (limit := _allowed(state, size))}
    paused = Allowed(0, "an operator has paused launching with `down`") if state.register.value.paused else None
    in_all = paused or backoff.fleet_allowance(state)
    return Problem(jobs, sizes, state.policy.caps, state.index.usage, allowed, in_all)


def _allowed(state: State, size: Size) -> Allowed | None:
    limits = [backoff.size_allowance(state, size)]
    if size.max_nodes is not None:
        left = size.max_nodes - state.index.nodes_of_size.count(size.id)
        limits.append(Allowed(max(left, 0), f"size {size.id} is at its max_nodes = {size.max_nodes}"))
    return min(filter(None, limits), key=lambda limit: (limit.count, limit.passing), default=None)
