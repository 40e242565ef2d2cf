"""The requests that room is being made for: one in the whole fleet, one within each role, and one for each volume."""

from collections.abc import Collection
from dataclasses import replace

from nodemanager.fleet.disks import assignments
from nodemanager.fleet.roles.usage import shares_of
from nodemanager.fleet.state.rows import Claim
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Topic
from nodemanager.model.budgets import is_covered
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.requests import Job
from nodemanager.planning.fair_share import Shares
from nodemanager.planning.problem import Blocked, volume_scope
from nodemanager.planning.usage import NOTHING, branches, levels

REVIEW_LAUNCHES_SECONDS = 1.0


def stake(state: State, blocked: Blocked) -> None:
    claim, usage = state.claims.get(blocked.scope), state.index.usage_of.get(blocked.scope, NOTHING)
    if claim and (claim.blocked.job.id, claim.blocked.shape) == (blocked.job.id, blocked.shape):
        state.claims.put(blocked.scope, replace(claim, blocked=blocked, usage=usage))
        return
    if claim:
        _withdraw(state, claim)
    # A queue that is moving needs no help, so it first gets a moment.
    state.claims.put(blocked.scope, Claim(blocked, state.now + state.policy.gathering, usage))
    state.workqueue.due.requests[blocked.job.id] = None


def drop(state: State, scope: str) -> None:
    claim = state.claims[scope]
    _withdraw(state, claim)
    if claim.blocked.volume:
        assignments.offer_again(state, claim.blocked.volume)


def keep(state: State, blocked: Blocked, node: Node) -> None:
    """Keep other requests off a node for this claim's sake, unless another claim on it has priority.

    The first claim on a node wins, except that one from outside a team goes before the team's own. A busy team always
    has a claim, so others would never get a turn.
    """
    keeper = _keeper(state, node.id, _claims_on(state, node))
    if keeper is None or (node.role != blocked.job.needs.role and _is_wider(blocked, keeper, node)):
        state.kept_for.put(node.id, blocked.job)
        state.workqueue.touch_node(node.id)


def _claims_on(state: State, node: Node) -> list[Claim]:
    """Return the claims that have closed this node, widest first."""
    scopes = (*branches(node.role), *map(volume_scope, node.shape.disks))
    return [claim for scope in scopes if (claim := state.claims.get(scope)) and node.id in claim.closed]


def _keeper(state: State, node_id: str, among: list[Claim]) -> Blocked | None:
    """Return the claim, among these, that the node is now kept for."""
    job = state.kept_for.get(node_id)
    return next((claim.blocked for claim in among if job and claim.blocked.job.id == job.id), None)


def _is_wider(blocked: Blocked, other: Blocked, node: Node) -> bool:
    path = branches(node.role)
    return blocked.scope in path and other.scope in path[path.index(blocked.scope) + 1 :]


def _withdraw(state: State, claim: Claim) -> None:
    """Drop a claim. Each node that was closed for it passes to another claim on that node, or else is opened."""
    state.claims.drop(claim.blocked.scope)
    for node_id in claim.closed:
        node = state.nodes.get(node_id)
        others = _claims_on(state, node) if node else []
        if not others:
            state.kept_for.drop(node_id)
        elif _keeper(state, node_id, others) is None:
            state.kept_for.put(node_id, others[0].blocked.job)
        state.workqueue.touch_node(node_id)


def reconsider(state: State) -> None:
    """Drop all claims after a change of terms, so that the next plan decides anew who is blocked."""
    for scope in list(state.claims):
        drop(state, scope)
    state.planning.set(replace(state.planning.value, passed={}, outdated=True, changed_at=state.now))
    state.workqueue.touch(Topic.PLAN)


def review_launches(state: State) -> None:
    """Have the unsent launches checked against new terms.

    Each is checked anyway as it is sent, so a long queue of them is gone through once for many changes.
    """
    if len(state.index.unsettled) <= state.setup.work_per_step:
        state.workqueue.touch(Topic.REVIEW_LAUNCHES)
    else:
        state.workqueue.wake(Topic.REVIEW_LAUNCHES, state.now + REVIEW_LAUNCHES_SECONDS)


def reconsider_under(state: State, budgets: Collection[str]) -> None:
    """Drop the claims of the roles that these budgets cover. Other teams keep the room that is being made for them.

    If a guarantee may have lapsed or returned, that is a change of terms for all.
    """
    if any(levels(quota.guarantee) and is_covered(quota.role, budgets) for quota in state.quotas.values()):
        reconsider(state)
        review_launches(state)
        return
    for scope, claim in state.claims.copy().items():
        if is_covered(claim.blocked.job.needs.role, budgets):
            drop(state, scope)
    state.planning.set(replace(state.planning.value, passed={}, outdated=True))
    state.workqueue.touch(Topic.PLAN)


def ahead_of(state: State, role: str) -> Blocked | None:
    """The request for which the room that this role could use is being saved."""
    if not state.claims:
        return None
    claims = filter(None, map(state.claims.get, branches(role)))
    return next((claim.blocked for claim in claims if claim.blocked.shape), None)


def is_room_coming(state: State, job: Job) -> bool:
    """True if the nodes that are being terminated will free enough room for this job's node."""
    claims = filter(None, map(state.claims.get, branches(job.needs.role)))
    shape = next((claim.blocked.shape for claim in claims if claim.blocked.job.id == job.id), None)
    if shape is None or NodeState.TERMINATING not in state.index.nodes_in:
        return False
    shares = shares_of(state)
    for node in state.nodes_named(state.index.nodes_in[NodeState.TERMINATING]):
        shares.add(node.role, node.shape, -1)
    return shares.obstacle(job.needs.role, shape) is None


def is_stuck_at_its_limit(state: State, shares: Shares, role: str) -> bool:
    """True if nothing has changed that could give the role's oldest request a node, so planning is no use."""
    claim = state.claims.get(role)
    return (
        claim is not None
        and claim.blocked.shape is not None
        and not claim.blocked.among_sub_roles
        and claim.blocked.job.needs.role == role
        and claim.usage == state.index.usage_of.get(role, NOTHING)
        and not state.backoffs
        and shares.obstacle(role, claim.blocked.shape) is not None  # a node may have ended while the plan was made
    )
