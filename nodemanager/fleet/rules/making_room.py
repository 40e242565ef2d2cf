"""Keeps a stream of small requests from starving a large one, by closing nodes to all but the one that has waited."""

from dataclasses import replace

from nodemanager.fleet.agenda import Due, Topic
from nodemanager.fleet.rooms import outlook_of
from nodemanager.fleet.state import State
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.requests import Needs, RequestState
from nodemanager.planning.filtering import empty_room, room_refusal
from nodemanager.planning.problem import Blocked
from nodemanager.planning.usage import cap_passed

# The nodes chosen may have jobs that never end, so twice as many are closed each time that this passes.
WIDEN_SECONDS = 300.0
# Ranking every node of a large fleet would keep callers waiting. Those past this many are taken oldest first.
MOST_NODES_RANKED = 500


def make_room(state: State, due: Due) -> None:
    claim = state.claims.get("")
    if claim is None:
        return
    request = state.requests.get(claim.blocked.job.id)
    if request is None or request.state is not RequestState.WAITING:
        state.block(None)
        state.agenda.touch(Topic.PLAN)
    elif claim.review_at > state.now:
        state.agenda.wake(Topic.MAKE_ROOM, claim.review_at)
    elif not state.register.value.paused:
        chosen = _nodes_to_close(state, claim.blocked, claim.reviews)
        new = [node for node in chosen if node.id not in state.kept_for]
        if new and not state.kept_for:
            message = f"Until request {request.id} has room, nodes take no other work, starting with {new[0].id}."
            state.record("request.making_room", message, request)
        for node in new:
            state.kept_for.put(node.id, request.needs)
            state.agenda.touch_node(node.id)
        state.claims.put("", replace(claim, review_at=state.now + WIDEN_SECONDS, reviews=claim.reviews + 1))
        state.agenda.wake(Topic.MAKE_ROOM, state.now + WIDEN_SECONDS)


def _nodes_to_close(state: State, blocked: Blocked, reviews: int) -> list[Node]:
    """One that could hold the request itself, or else enough to let its own node in under the caps."""
    serial = state.requests[blocked.job.id].serial
    open_nodes = [node for node in state.nodes.values() if node.staying and not _is_claimed_before(state, node, serial)]
    open_nodes.sort(key=lambda node: node.id not in state.kept_for)
    open_nodes[:MOST_NODES_RANKED] = sorted(
        open_nodes[:MOST_NODES_RANKED],
        key=lambda node: (node.id not in state.kept_for, outlook_of(state.requests_on(node))),
    )
    hosts = {node.id: node for node in open_nodes if _could_host(state, node, blocked.job.needs)}
    in_the_way = (node for node in open_nodes if blocked.shape or node.shape.size == blocked.full_size)
    others = _free_to_end(state, [node for node in in_the_way if node.id not in hosts])
    needed = 1 if hosts else _enough_to_end(state, blocked, others)
    count = max(needed, reviews > 0) * 2 ** min(reviews, 20)
    return [*hosts.values(), *others][:count]


def _is_claimed_before(state: State, node: Node, serial: int) -> bool:
    """Closing a pool's node takes it from the jobs that are waiting to start on it, which must not be older ones."""
    return node.member is not None and any(request.serial < serial for request in state.requests_on(node))


def _could_host(state: State, node: Node, needs: Needs) -> bool:
    is_well = node.checks_in and node.id not in state.troubles
    return is_well and room_refusal(needs, empty_room(node.id, node.shape, node.role, node.zone)) is None


def _free_to_end(state: State, nodes: list[Node]) -> list[Node]:
    """Stopping one of min_nodes would only bring another."""
    spare = {size.id: state.index.warm[size.id] - size.min_nodes for size in state.setup.sizes_kept_warm}
    free = []
    for node in nodes:
        spare[node.shape.size] = spare.get(node.shape.size, len(nodes)) - node.warm
        if not node.warm or spare[node.shape.size] >= 0:
            free.append(node)
    return free


def _enough_to_end(state: State, blocked: Blocked, nodes: list[Node]) -> int:
    if blocked.shape is None:
        return 1
    usage = state.index.usage.plus(blocked.shape)
    for node_state in (NodeState.DRAINING, NodeState.TERMINATING):
        for node in state.nodes_named(state.index.nodes_in[node_state]):
            usage = usage if node.held else usage.plus(node.shape, -1)
    for count, node in enumerate(nodes):
        if not cap_passed(usage, state.policy.caps):
            return count
        usage = usage.plus(node.shape, -1)
    return len(nodes)
