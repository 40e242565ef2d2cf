"""What may still be launched, as a plan uses up the caps and each size's allowance."""

import math
from collections import Counter
from collections.abc import Mapping

from nodemanager.model.roles import DEFAULT_ROLE
from nodemanager.model.settings import Caps
from nodemanager.model.sizes import Shape, Size
from nodemanager.planning.offers import smallest_shape
from nodemanager.planning.problem import Allowed, PlannedNode, Problem
from nodemanager.planning.usage import cap_passed

STOPGAP_PRICE_RATIO = 2.0


class Budget:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._usage = problem.usage
        self._spent: Counter[str] = Counter()

    @property
    def nodes_left(self) -> int:
        return max(self._problem.caps.nodes - self._usage.nodes, 0)

    def refusal(self, shape: Shape) -> str | None:
        """Why one more node of this shape can't be launched now."""
        if reason := self.allowance_refusal(shape.size):
            return reason
        if cap := cap_passed(self._usage.plus(shape), self._problem.caps):
            return f"a new node would pass the cap {cap}"
        return None

    def open_sizes(self) -> list[Size]:
        """Those of which one more node, at its smallest, could be launched."""
        problem = self._problem
        if problem.allowed or problem.allowed_in_all or problem.caps != Caps(problem.caps.nodes):
            return [size for size in problem.sizes if self.refusal(smallest_shape(size)) is None]
        return list(problem.sizes) if self.nodes_left else []

    def allowance_refusal(self, size: str) -> str | None:
        in_all, allowed = self._problem.allowed_in_all, self._problem.allowed.get(size)
        if in_all and self._usage.nodes - self._problem.usage.nodes >= in_all.count:
            return in_all.reason
        return allowed.reason if allowed and self._spent[size] >= allowed.count else None

    def is_at_max_nodes(self, size: str) -> bool:
        allowed = self._problem.allowed.get(size)
        return allowed is not None and allowed.is_max_nodes and self._spent[size] >= allowed.count

    def only_needs_room(self, shape: Shape) -> bool:
        """It could be launched if the nodes that are free to end had ended."""
        return self.lasting_cap(shape) is None and self.allowance_refusal(shape.size) is None

    def lasting_cap(self, shape: Shape) -> str | None:
        """The cap that it would pass even then."""
        return cap_passed(self._problem.lasting.plus(shape), self._problem.caps)

    def most_worth_paying(self, cheapest: Shape) -> float:
        """For a node that takes the place of this one, if this one can't be had."""
        allowed = self._problem.allowed.get(cheapest.size)
        return cheapest.price * STOPGAP_PRICE_RATIO if allowed and allowed.passing else math.inf

    def spend(self, shape: Shape) -> None:
        self._usage = self._usage.plus(shape)
        self._spent[shape.size] += 1


def size_limit(size: Size, nodes_now: int) -> Allowed | None:
    if size.max_nodes is None:
        return None
    return Allowed(
        max(size.max_nodes - nodes_now, 0), f"size {size.id} is at its max_nodes = {size.max_nodes}", is_max_nodes=True
    )


def minimum_nodes(problem: Problem, warm: Mapping[str, int]) -> list[PlannedNode]:
    """Those that each size lacks of its min_nodes, as far as they can be had."""
    budget, nodes = Budget(problem), []
    for size in problem.sizes:
        for _ in range(size.min_nodes - warm.get(size.id, 0)):
            shape = smallest_shape(size)
            if budget.refusal(shape) is None:
                budget.spend(shape)
                nodes.append(PlannedNode(shape, DEFAULT_ROLE, (), f"{size.id} has min_nodes = {size.min_nodes}."))
    return nodes
