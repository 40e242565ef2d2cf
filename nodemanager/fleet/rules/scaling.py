"""Asks the planner for new nodes, and turns its plan into launches that are stored before any call is made."""

from dataclasses import replace

from nodemanager.fleet import backoff
from nodemanager.fleet.agenda import Due, Topic
from nodemanager.fleet.commands import MakePlan
from nodemanager.fleet.events import PlanFailed, Planned
from nodemanager.fleet.intents import intend
from nodemanager.fleet.offering import job_of, problem_for
from nodemanager.fleet.state import State
from nodemanager.model.requests import Job, RequestState
from nodemanager.model.roles import DEFAULT_ROLE
from nodemanager.planning.budget import Budget, minimum_nodes
from nodemanager.planning.offers import smallest_shape
from nodemanager.planning.problem import Plan, PlannedNode

# A plan is bounded by work. While a cap blocks the queue, only its head matters.
MOST_JOBS = 10_000
MOST_JOBS_AT_A_CAP = 200
MOST_REASONS_RECORDED = 10


def scale_up(state: State, due: Due) -> None:
    planning = state.planning.value
    if Topic.PLAN not in due.topics and not (Topic.DEMAND in due.topics and _is_time_for_new_demand(state)):
        return
    # Until the cloud has been listed, nodes unknown to this state may be using up the caps.
    if planning.setup or state.sight.value.listed_at is None:
        state.planning.set(
            replace(planning, wanted=Topic.PLAN if Topic.PLAN in due.topics else planning.wanted or Topic.DEMAND)
        )
        return
    for row in state.backoffs.values():
        if row.until > state.now:
            state.agenda.wake(Topic.PLAN, row.until)
    if _keep_minimums(state):
        state.agenda.touch(Topic.PLAN)  # waiting requests get a look at those nodes first
    elif state.index.waiting:
        _ask_for_a_plan(state)


def planned(state: State, event: Planned) -> None:
    planning, plan = state.planning.value, event.plan
    is_current = planning.setup is state.setup
    nodes = [node for node in plan.nodes if not is_current or _zone_is_open(state, node)]
    accepted = _still_good(state, nodes) if is_current else []
    intend(state, accepted)
    if is_current:
        _note_refusals(state, plan)
    has_more = planning.left_out > 0 and not (plan.blocked and plan.blocked.shape)
    # Requests that can't be served just now must not hide those behind them.
    skip = planning.skip + planning.asked - sum(len(node.jobs) for node in plan.nodes) if has_more else 0
    launched_at = state.now if accepted else planning.launched_at
    state.planning.set(replace(planning, setup=None, wanted=None, skip=skip, launched_at=launched_at))
    if has_more or not is_current or len(accepted) < len(nodes):
        state.agenda.touch(Topic.PLAN)
    elif len(nodes) < len(plan.nodes):
        state.agenda.wake(Topic.PLAN, state.now + state.policy.poll_time)
    if planning.wanted:
        state.agenda.touch(planning.wanted)


def plan_failed(state: State, event: PlanFailed) -> None:
    state.planning.set(replace(state.planning.value, setup=None, wanted=None))
    state.agenda.wake(Topic.PLAN, state.now + state.policy.poll_time)


def _is_time_for_new_demand(state: State) -> bool:
    """The first request is acted on at once. Those close behind it pack far better together than one by one."""
    if state.blocked and state.blocked.shape:
        return False  # they are behind it
    at = state.planning.value.launched_at + state.policy.gathering
    if at > state.now:
        state.agenda.wake(Topic.DEMAND, at)
    return at <= state.now


def _ask_for_a_plan(state: State) -> None:
    planning, queue = state.planning.value, state.index.requests_in
    count = queue.count(RequestState.WAITING)
    skip = planning.skip if planning.skip < count else 0
    most = MOST_JOBS_AT_A_CAP if state.blocked and state.blocked.shape else MOST_JOBS
    requests = [state.requests[request_id] for request_id in queue.part(RequestState.WAITING, skip, most)]
    jobs = tuple(map(job_of, sorted(requests, key=lambda request: request.serial)))
    left_out = count - skip - len(jobs)
    state.planning.set(replace(planning, setup=state.setup, wanted=None, skip=skip, asked=len(jobs), left_out=left_out))
    state.commands.append(MakePlan(problem_for(state, jobs)))


def _zone_is_open(state: State, node: PlannedNode) -> bool:
    return node.zone is None or bool(backoff.open_subnets(state, state.setup.sizes_by_id[node.shape.size], node.zone))


def _still_good(state: State, nodes: list[PlannedNode]) -> list[PlannedNode]:
    """The world has moved while the plan was made, so each of its nodes is checked again."""
    budget, accepted = Budget(problem_for(state)), []
    for node in nodes:
        if all(_still_waits(state, job) for job in node.jobs) and budget.refusal(node.shape) is None:
            budget.spend(node.shape)
            accepted.append(node)
    return accepted


def _note_refusals(state: State, plan: Plan) -> None:
    state.block(plan.blocked)
    for node in plan.nodes:
        for job in node.jobs:
            if job.needs not in plan.unplaced:
                state.waiting_reasons.drop(job.needs)
    recorded = 0
    for needs, reason in plan.unplaced.items():
        if needs not in state.index.waiting or state.waiting_reasons.get(needs) == reason:
            continue
        state.waiting_reasons.put(needs, reason)
        state.agenda.due.groups[needs] = None  # with no new node to be had, any room is worth taking
        if (recorded := recorded + 1) <= MOST_REASONS_RECORDED:
            request = state.requests[state.index.waiting.first(needs)]
            state.record("request.waiting", f"Request {request.id} has no node yet. {reason}", request)


def _still_waits(state: State, job: Job) -> bool:
    request = state.requests.get(job.id)
    return request is not None and request.state is RequestState.WAITING and request.needs == job.needs


def _keep_minimums(state: State) -> bool:
    if all(state.index.warm[size.id] >= size.min_nodes for size in state.setup.sizes_kept_warm):
        return False
    _count_like_nodes_as_warm(state)
    nodes = minimum_nodes(problem_for(state), state.index.warm)
    intend(state, nodes)
    return bool(nodes)


def _count_like_nodes_as_warm(state: State) -> None:
    for size in state.setup.sizes_kept_warm:
        for node in state.nodes_named(state.index.nodes_of_size[size.id]):
            is_plain = (
                node.role == DEFAULT_ROLE and not node.member and node.shape.volumes == smallest_shape(size).volumes
            )
            if is_plain and node.staying and not node.warm and state.index.warm[size.id] < size.min_nodes:
                state.save_node(replace(node, warm=True))
