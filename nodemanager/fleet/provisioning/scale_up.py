"""Decides when to ask the planner for new nodes, and what to show it."""

from dataclasses import replace

from nodemanager.fleet.backoff import backoff
from nodemanager.fleet.commands import MakePlan
from nodemanager.fleet.events import PlanFailed, Planned
from nodemanager.fleet.provisioning import plan_commit, queue, warm_nodes, warm_pools
from nodemanager.fleet.provisioning.planner_input import job_of, problem_for
from nodemanager.fleet.roles import claims
from nodemanager.fleet.roles.usage import shares_of
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due, Topic
from nodemanager.planning.usage import FLEET

BACKLOG_SECONDS = 0.02  # between looks at whether the backlog is done
# At the cap a new request matters only if it is now its role's turn, which is looked into this often.
TURN_SECONDS = 1.0
TURN_ROLES_PER_SECOND = 200  # a look ranks every role that waits, so with more it is taken less often
FEW_ROLES = 50
RESTING_ROLES_PER_SECOND = 1000
LONGEST_REST_SECONDS = 2.0


def scale_up(state: State, due: Due) -> None:
    planning = state.planning.value
    if Topic.PLAN not in due.topics and not (Topic.DEMAND in due.topics and _is_time_for_new_demand(state)):
        return
    # Until the cloud has been listed, nodes unknown to this state may be using up the caps.
    if planning.setup or state.cloud_sync.value.listed_at is None:
        state.planning.set(
            replace(planning, wanted=Topic.PLAN if Topic.PLAN in due.topics else planning.wanted or Topic.DEMAND)
        )
        return
    if state.has_backlog and not state.is_backlog_overdue:  # requests may yet be admitted, or find room
        state.workqueue.wake(Topic.PLAN if Topic.PLAN in due.topics else Topic.DEMAND, state.now + BACKLOG_SECONDS)
        return
    backoff.wake_at_next_change(state)
    if warm_nodes.keep_warm(state) or warm_pools.keep_warm(state):
        state.workqueue.touch(Topic.PLAN)  # waiting requests get a look at those nodes first
    elif not state.index.waiting:
        _clear_problem(state)
    elif (at := _rested_at(state)) > state.now:
        state.workqueue.wake(Topic.PLAN, at)
    else:
        _ask_for_a_plan(state)


def planned(state: State, event: Planned) -> None:
    _clear_problem(state)
    plan_commit.begin(state, event.plan)


def plan_failed(state: State, event: PlanFailed) -> None:
    problem = f"The planner is failing, so no node is launched for waiting requests: {event.cause}; the log has more."
    if not state.plan_problem.value:
        state.record("plan.failed", problem, warning=True)
    state.plan_problem.set(problem)
    state.planning.set(replace(state.planning.value, setup=None, wanted=None))
    state.workqueue.wake(Topic.PLAN, state.now + state.policy.poll_time)


def _clear_problem(state: State) -> None:
    if state.plan_problem.value:
        state.plan_problem.set("")


def _is_time_for_new_demand(state: State) -> bool:
    """True if new requests should be planned for now.

    The first is acted on at once, but those close behind it are gathered, as they pack far better together.
    """
    planning = state.planning.value
    at = planning.launched_at + state.policy.gathering
    if claims.ahead_of(state, FLEET):
        if len(state.index.waiting_in) == 1:
            return False  # they are behind it
        at = max(at, planning.asked_at + max(TURN_SECONDS, len(state.index.waiting_in) / TURN_ROLES_PER_SECOND))
    if at > state.now:
        state.workqueue.wake(Topic.DEMAND, at)
    return at <= state.now


def _rested_at(state: State) -> float:
    """Return when the next plan may be asked for.

    A plan reads every role's terms. With many, plans that bring no node would otherwise take all the processor.
    """
    planning = state.planning.value
    roles = len(state.index.waiting_in) + len(state.quotas) + len(state.reservations)
    if roles <= FEW_ROLES or planning.launched_at >= planning.asked_at or planning.passed:
        return state.now
    return planning.asked_at + min(roles / RESTING_ROLES_PER_SECOND, LONGEST_REST_SECONDS)


def _ask_for_a_plan(state: State) -> None:
    planning, shares = state.planning.value, shares_of(state)
    heads, passed = queue.heads(state, shares, planning.passed), planning.passed
    if passed and not heads.requests:
        heads, passed = queue.heads(state, shares, {}), {}
    if heads.requests:
        state.planning.set(
            replace(
                planning,
                setup=state.setup,
                outdated=False,
                wanted=None,
                passed=passed,
                unfinished=heads.unfinished,
                asked_at=state.now,
            )
        )
        problem = warm_nodes.with_room_saved(state, problem_for(state, tuple(map(job_of, heads.requests))))
        unfinished = tuple(role for role in heads.unfinished if role not in heads.short)
        unprobed = queue.giving_way(state, heads.requests)
        state.commands.append(MakePlan(replace(problem, unfinished=unfinished, unprobed=unprobed)))
