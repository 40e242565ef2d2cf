"""Checks a plan again and turns it into stored launches, reasons and claims. A large one takes many steps."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from nodemanager.fleet.budgets import retries
from nodemanager.fleet.provisioning.launch_order import batches_of, record_launches
from nodemanager.fleet.provisioning.planner_input import problem_for
from nodemanager.fleet.roles import claims
from nodemanager.fleet.state.rows import PlanCommit
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Topic
from nodemanager.model.requests import Job, RequestState
from nodemanager.planning.funds import life_seconds
from nodemanager.planning.headroom import Headroom
from nodemanager.planning.problem import Plan, PlannedNode
from nodemanager.planning.usage import FLEET

MOST_REASONS_RECORDED = 10
# Work is counted in requests that are bound.
WORK_OF_A_NODE = 2
WORK_OF_A_LAUNCH = 6
REASONS_PER_WORK = 4


def begin(state: State, plan: Plan) -> None:
    most = state.setup.work_per_step
    work = sum(map(_work_of, plan.nodes)) + (len(plan.unplaced) + len(plan.unfunded)) / REASONS_PER_WORK
    if work <= most:
        _commit_a_part(state, PlanCommit(plan, (plan,)))
    else:
        parts = (*_node_parts(plan, most), *_reason_parts(plan, most * REASONS_PER_WORK))
        state.planning.set(replace(state.planning.value, commit=PlanCommit(plan, parts)))


def carry_on(state: State) -> None:
    commit = state.planning.value.commit
    assert commit
    _commit_a_part(state, commit)
    state.workqueue.touch(Topic.LAUNCH)  # the launch that was being filled may now be sent


def _work_of(node: PlannedNode) -> int:
    return WORK_OF_A_NODE + len(node.jobs)


def _node_parts(plan: Plan, most: int) -> Iterator[Plan]:
    """Split the nodes so that like ones follow each other, and can share a launch.

    A launch's first node sets how long all wait for a first contact, so it is the one whose jobs may run longest.
    """
    nodes: list[PlannedNode] = []
    work = 0
    for batch in batches_of(plan.nodes):
        work += WORK_OF_A_LAUNCH
        for node in sorted(batch, key=_longest_limit, reverse=True):
            if nodes and work + _work_of(node) > most:
                yield Plan(tuple(nodes))
                nodes, work = [], 0
            nodes.append(node)
            work += _work_of(node)
    if nodes:
        yield Plan(tuple(nodes))


def _longest_limit(node: PlannedNode) -> float:
    return max((job.time_limit or math.inf for job in node.jobs), default=0)


def _reason_parts(plan: Plan, most: int) -> Iterator[Plan]:
    unplaced, unfunded = iter(plan.unplaced), iter(plan.unfunded)
    while groups := list(islice(unplaced, most)):
        yield Plan(unplaced={needs: plan.unplaced[needs] for needs in groups})
    while ids := list(islice(unfunded, most)):
        yield Plan(unfunded={request_id: plan.unfunded[request_id] for request_id in ids})


def _commit_a_part(state: State, commit: PlanCommit) -> None:
    planning, plan, part = state.planning.value, commit.plan, commit.parts[0]
    if planning.setup is not state.setup or planning.outdated:
        _end(state, commit, is_current=False)
        return
    accepted = _still_good(state, part.nodes)
    commit = PlanCommit(
        plan,
        commit.parts[1:],
        refusals=_note_refusals(state, plan, part, commit.refusals),
        unfunded=_note_unfunded(state, plan, part, commit.unfunded),
        open_launch=record_launches(state, accepted, commit.open_launch),
        launched=commit.launched + len(accepted),
    )
    if commit.parts:
        state.planning.set(replace(planning, commit=commit))
    else:
        _note_claims(state, plan)
        _end(state, commit, is_current=True)


def _end(state: State, commit: PlanCommit, is_current: bool) -> None:
    planning, plan = state.planning.value, commit.plan
    is_at_the_cap = FLEET in plan.blocked and plan.blocked[FLEET].shape is not None
    has_more = is_current and not is_at_the_cap and not plan.closed.issuperset(planning.unfinished)
    passed = _passed_after(state, plan) if has_more else {}
    launched_at = state.now if commit.launched else planning.launched_at
    state.planning.set(replace(planning, setup=None, commit=None, wanted=None, passed=passed, launched_at=launched_at))
    if has_more or not is_current or commit.launched < len(plan.nodes):
        state.workqueue.touch(Topic.PLAN)
    if planning.wanted:
        state.workqueue.touch(planning.wanted)


def _passed_after(state: State, plan: Plan) -> dict[str, int]:
    """Count, by role, the requests that the next plan should skip in order to go on where this one left off."""
    passed = dict(state.planning.value.passed)
    for role, count in plan.refused.items():
        passed[role] = passed.get(role, 0) + count
    return passed | {role: state.index.waiting_in.count(role) for role in plan.closed}


def _still_good(state: State, nodes: Sequence[PlannedNode]) -> list[PlannedNode]:
    """Return the nodes that can still be launched, as the state may have changed while the plan was made."""
    if not nodes:
        return []
    headroom, accepted = Headroom(problem_for(state, tuple(node.jobs[0] for node in nodes))), []
    for node in nodes:
        if all(_still_waits(state, job) for job in node.jobs) and headroom.refusal(node.shape, node.needs) is None:
            life = life_seconds(state.requests[job.id].time_limit for job in node.jobs)  # they may have been extended
            if headroom.funds.refusal(node.role, node.shape.price, life):
                continue
            headroom.funds.spend(node.role, node.shape.price, life)
            headroom.spend(node.shape, node.needs)
            accepted.append(node)
    return accepted


def _note_claims(state: State, plan: Plan) -> None:
    """Record the plan's claims. An old one lapses when a plan has covered its role and no longer makes it."""
    passed = state.planning.value.passed
    for scope, claim in state.claims.copy().items():
        role = claim.blocked.job.needs.role
        if scope not in plan.blocked and role in plan.refused and not passed.get(role):
            claims.drop(state, scope)
    for blocked in plan.blocked.values():
        claims.stake(state, blocked)


def _note_refusals(state: State, plan: Plan, part: Plan, recorded: int) -> int:
    """Record why requests wait, and return how many of the plan's reasons have now been new."""
    for node in part.nodes:
        for job in node.jobs:
            if job.needs not in plan.unplaced:
                state.waiting_reasons.drop(job.needs)
    for needs, reason in part.unplaced.items():
        if needs not in state.index.waiting or state.waiting_reasons.get(needs) == reason:
            continue
        state.waiting_reasons.put(needs, reason)
        state.workqueue.due.groups[needs] = None  # with no new node to be had, any room is worth taking
        if (recorded := recorded + 1) <= MOST_REASONS_RECORDED:
            request = state.requests[state.index.waiting.first(needs)]
            state.record("request.waiting", f"Request {request.id} has no node yet. {reason}", request)
    return recorded


def _note_unfunded(state: State, plan: Plan, part: Plan, recorded: int) -> int:
    """Record which requests wait for money. Their reasons are their own, as like requests differ in time limits."""
    roles = {}
    for request_id, reason in part.unfunded.items():
        request, known = state.requests.get(request_id), state.unfunded.get(request_id)
        if reason is None or request is None or request.state is not RequestState.WAITING:
            state.unfunded.drop(request_id)
            continue
        roles[request.needs.role] = True
        if reason != known:
            state.unfunded.put(request_id, reason)
        if known is None:
            state.workqueue.due.groups[request.needs] = None  # any room that it can pay for is now worth taking
            if request.needs.role in plan.closed:
                state.workqueue.touch(Topic.DEMAND)  # the next plan is shown others in its place
            if (recorded := recorded + 1) <= MOST_REASONS_RECORDED:
                state.record("request.waiting", f"Request {request.id} has no node yet. {reason}", request)
    for role in roles:
        retries.note_refusal(state, role)
    return recorded


def _still_waits(state: State, job: Job) -> bool:
    request = state.requests.get(job.id)
    return request is not None and request.state is RequestState.WAITING and request.needs == job.needs
