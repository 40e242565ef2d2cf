"""Chooses and drains victims: the nodes that give way when a role needs room at a cap.

Nodes are ranked by how soon they will be free, and `Swaps` decides whether taking one from another role is fair.
"""

from collections import Counter
from collections.abc import Iterable
from operator import eq

from nodemanager.fleet.nodes import lifecycle
from nodemanager.fleet.nodes.capacity import outlook_of
from nodemanager.fleet.provisioning import warm_targets
from nodemanager.fleet.roles.usage import nodes_within, shares_of
from nodemanager.fleet.schedulers.members import runs_scheduler_jobs
from nodemanager.fleet.state.state import State
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.sizes import Shape
from nodemanager.planning.fair_share import Share, Shares, rank
from nodemanager.planning.usage import FLEET, Usage, branches

# Ranking every node of a large fleet would keep callers waiting. Those past this many are taken as they come.
MOST_NODES_RANKED = 200
MOST_SWAPS = 32  # at one time


def take_from_other_roles(state: State, scope: str, role: str, shape: Shape, wanted: int) -> None:
    """Drain other roles' nodes, as far as is fair, to make room for `wanted` nodes of this shape."""
    others = soonest_free_first(state, open_nodes_of_others(state, scope, role))
    others = [node for node in free_to_end(state, others) if node.in_service]
    if not others:
        return
    swaps = Swaps(shares_after_draining(state, scope), role, shape)
    idle, busy = _idle_and_busy(state, others)
    idle = [node for node in idle if not swaps.is_guaranteed(node)]
    for node in swaps.nodes_to_end(idle, busy, min(wanted, MOST_SWAPS)):
        lifecycle.drain(state, node, "a role that is below its share needs the room")


def open_nodes_of_others(state: State, scope: str, role: str) -> list[Node]:
    return [node for node in nodes_within(state, scope) if node.role != role and node.accepts_work]


def soonest_free_first(state: State, nodes: list[Node]) -> list[Node]:
    idle, busy = _idle_and_busy(state, nodes)
    nodes = idle + busy
    if kept := state.kept_for.copy():
        nodes.sort(key=lambda node: node.id not in kept)
    nodes[:MOST_NODES_RANKED] = sorted(
        nodes[:MOST_NODES_RANKED],
        key=lambda node: (node.id not in kept, outlook_of(state.requests_on(node))),
    )
    return nodes


def is_idle(state: State, node: Node) -> bool:
    return node.id not in state.index.requests_by_node and not runs_scheduler_jobs(state, node)


def _idle_and_busy(state: State, nodes: list[Node]) -> tuple[list[Node], list[Node]]:
    bound = state.index.requests_by_node.keys()  # most nodes are busy, and this spares each of them a call
    idle = {node.id: node for node in nodes if node.id not in bound and is_idle(state, node)}
    return list(idle.values()), [node for node in nodes if node.id not in idle] if idle else nodes


def free_to_end(state: State, nodes: list[Node]) -> list[Node]:
    """Return those of these nodes that the warm pool would not replace if they stopped."""
    taken: Counter[tuple[str, str]] = Counter()

    def is_surplus(node: Node) -> bool:
        kind = ("", node.shape.pool) if node.shape.pool else (node.role, node.shape.size)
        taken[kind] += 1
        return taken[kind] <= warm_targets.surplus(state, node)

    return [node for node in nodes if not node.warm or is_surplus(node)]


def shares_after_draining(state: State, scope: str = FLEET) -> Shares:
    shares, by_state = shares_of(state), state.index.nodes_in
    for node in state.nodes_named((*by_state[NodeState.DRAINING], *by_state[NodeState.TERMINATING])):
        if not node.held and scope in branches(node.role):
            shares.add(node.role, node.shape, -1)
    return shares


MOST_ROLES_WEIGHED = 32


class Swaps:
    """Judges swaps of other roles' nodes for one role's nodes of one shape.

    It changes its Shares, so that each swap is judged after the one before.
    """

    def __init__(self, shares: Shares, role: str, shape: Shape) -> None:
        self._shares = shares
        self._role = role
        self._shape = shape

    def nodes_to_end(self, idle: list[Node], busy: Iterable[Node], wanted: int) -> list[Node]:
        """Choose victims for up to `wanted` new nodes: idle ones, and then those of the role with the highest share."""
        by_role: dict[str, list[Node]] = {}
        for node in busy:
            by_role.setdefault(node.role, []).append(node)
        richest = sorted(by_role, key=self._wealth, reverse=True)[:MOST_ROLES_WEIGHED]
        idle, by_role = idle[::-1], {role: by_role[role] for role in richest}
        chosen: list[Node] = []
        for _ in range(wanted):
            for_one = []
            while self._shares.obstacle(self._role, self._shape):
                victim = idle.pop() if idle else self._take_from_the_richest(by_role)
                if victim is None:
                    return chosen  # part of the room for a node is of no use
                self._shares.add(victim.role, victim.shape, -1)
                for_one.append(victim)
            self._shares.add(self._role, self._shape)
            chosen += for_one
        return chosen

    def is_fair(self, node: Node) -> bool:
        """True if the swap meets a guarantee or lowers the higher share, and the room would not go straight back."""
        shares, (ours, theirs) = self._shares, self._parting(node.role)
        if self.is_guaranteed(node):
            return False
        if any(shares.covers(branch, self._shape) for branch in ours):
            return True
        lowers = shares.share(ours[0], shares.usage(ours[0]).plus(self._shape)) < shares.share(theirs[0])
        return lowers and rank(shares, ours[0]) < rank(shares, theirs[0], self._without(node, theirs[0]))

    def has_more(self, node: Node) -> bool:
        """True if the node's role has the higher share, no guarantee needs it, and its room could come to us."""
        ours, theirs = self._parting(node.role)
        is_higher = self._shares.share(ours[0]) < self._shares.share(theirs[0])
        return is_higher and not self.is_guaranteed(node) and not self._would_go_back(node)

    def is_guaranteed(self, node: Node) -> bool:
        return any(self._shares.is_owed(branch, self._without(node, branch)) for branch in self._parting(node.role)[1])

    def _would_go_back(self, node: Node) -> bool:
        """True if the room would return to the node's role even once our role had given up its own nodes.

        That happens when the rest of our team uses too much.
        """
        shares, (ours, theirs) = self._shares, self._parting(node.role)
        if any(map(shares.is_owed, ours)):
            return False
        rest_of_team = shares.usage(ours[0]).without(shares.usage(ours[-1]))
        return shares.share(ours[0], rest_of_team) > shares.share(theirs[0], self._without(node, theirs[0]))

    def _without(self, node: Node, branch: str) -> Usage:
        return self._shares.usage(branch).plus(node.shape, -1)

    def _take_from_the_richest(self, by_role: dict[str, list[Node]]) -> Node | None:
        for role in sorted(by_role, key=self._wealth, reverse=True):
            unfair: set[Shape] = set()
            for number, node in enumerate(by_role[role]):
                if node.shape not in unfair and self.is_fair(node):
                    return by_role[role].pop(number)
                unfair.add(node.shape)
        return None

    def _wealth(self, role: str) -> tuple[int, list[Share]]:
        """Rank a role as a victim by its shares. Other teams give way before a team's own sub-roles do."""
        ours, theirs = self._parting(role)
        return len(ours), [self._shares.share(branch) for branch in theirs]

    def _parting(self, role: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the paths of the blocked role and of this one, below their last common ancestor.

        The first of each are the siblings to compare.
        """
        ours, theirs = branches(self._role), branches(role)
        shared = sum(map(eq, ours, theirs))
        return ours[shared:], theirs[shared:]
