"""Stops keeping a pool's warm nodes while an idle one takes the room under a cap that a waiting job needs."""

from itertools import islice

from nodemanager.fleet.roles.usage import reserved_usage, shares_of, terms_of
from nodemanager.fleet.roles.victims import is_idle
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Topic
from nodemanager.model.nodes import Node
from nodemanager.model.requests import Needs
from nodemanager.planning.fair_share import Shares
from nodemanager.planning.feasibility import size_refusal
from nodemanager.planning.offers import smallest_shape

MOST_KINDS = 10  # of a pool's jobs that are looked at


def review(state: State) -> None:
    for pool, needs in state.giving_way.copy().items():
        if needs not in state.index.waiting:
            state.giving_way.drop(pool)
            state.workqueue.touch(Topic.PLAN)
    if not (state.index.warm_in_pool and state.waiting_reasons):
        return
    warm = [node for node in state.nodes_named(state.index.members) if node.warm and node.accepts_work]
    for pool in sorted({str(node.shape.pool) for node in warm}):
        idle = [node for node in warm if node.shape.pool == pool and node.has_served and is_idle(state, node)]
        refused = (needs for needs in state.waiting_reasons if needs.pool == pool and needs in state.index.waiting)
        for needs in islice(refused, MOST_KINDS) if idle else ():
            if _needs_their_room(state, needs, idle):
                state.giving_way.put(pool, needs)
                state.workqueue.touch(Topic.PLAN)
                break


def _needs_their_room(state: State, needs: Needs, idle: list[Node]) -> bool:
    """True if a cap refuses every size that fits, and would allow one if these nodes were not kept."""
    now, at_best = shares_of(state), Shares(state.policy.caps, terms_of(state), reserved_usage(state, needs.pool))
    would_help = False
    for size in state.setup.sizes:
        if size_refusal(needs, size):
            continue
        shape = smallest_shape(size, needs.scratch_bytes)
        is_full = size.max_nodes is not None and state.index.nodes_of_size.count(size.id) >= size.max_nodes
        if not (is_full or now.obstacle(needs.role, shape)):
            return False
        has_a_place = not is_full or any(node.shape.size == size.id for node in idle)
        would_help = would_help or (has_a_place and at_best.obstacle(needs.role, shape) is None)
    return would_help
