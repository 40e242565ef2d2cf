"""What may still be launched, as a plan uses up the caps and each size's allowance."""

import math
from collections import Counter

from nodemanager.model.sizes import Shape
from nodemanager.planning.problem import Problem
from nodemanager.planning.usage import cap_passed

STOPGAP_PRICE_RATIO = 2.0


class Budget:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._usage = problem.usage
        self._spent: Counter[str] = Counter()

    def refusal(self, shape: Shape) -> str | None:
        """Why one more node of this shape can't be launched now."""
        in_all, allowed = self._problem.allowed_in_all, self._problem.allowed.get(shape.size)
        if in_all and self._usage.nodes - self._problem.usage.nodes >= in_all.count:
            return in_all.reason
        if allowed and self._spent[shape.size] >= allowed.count:
            return allowed.reason
        if cap := cap_passed(self._usage.plus(shape), self._problem.caps):
            return f"a new node would pass the cap {cap}"
        return None

    def most_worth_paying(self, cheapest: Shape) -> float:
        """For a node that takes the place of this one, if this one can't be had."""
        allowed = self._problem.allowed.get(cheapest.size)
        return cheapest.price * STOPGAP_PRICE_RATIO if allowed and allowed.passing else math.inf

    def spend(self, shape: Shape) -> None:
        self._usage = self._usage.plus(shape)
        self._spent[shape.size] += 1
