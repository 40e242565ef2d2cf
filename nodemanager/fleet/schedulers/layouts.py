"""Chooses among the ways to run a pending job, within the sizes, the caps and the scheduler's own limits."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, cached_property

from nodemanager.fleet.provisioning.planner_input import problem_for, why_never
from nodemanager.fleet.roles.usage import reserved_usage, terms_of
from nodemanager.fleet.state.state import State
from nodemanager.model.requests import Needs
from nodemanager.model.scheduler import Layout, Limit, Part
from nodemanager.model.sizes import Size
from nodemanager.planning.fair_share import Shares
from nodemanager.planning.feasibility import size_refusal
from nodemanager.planning.headroom import Headroom
from nodemanager.planning.offers import smallest_shape
from nodemanager.planning.problem import Problem
from nodemanager.planning.usage import Usage

_ROUNDING = 1e-9  # jobs take fractions of a limit on nodes


class Chooser:
    """Chooses layouts in one look at the queue, by priority. Only a job that is given nodes uses up a limit."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._drawn: dict[Limit, float] = {}
        self.misfit = cache(self._misfit)
        self._can_launch = cache(self._can_launch_now)

    def limit_reached(self, layout: Layout) -> Limit | None:
        """Return a limit that leaves no room for one more job like this."""
        taken: dict[Limit, float] = {}
        for limit, amount in layout.draws:
            taken[limit] = taken.get(limit, self._drawn.get(limit, 0.0)) + amount
            if taken[limit] > limit.free + _ROUNDING:
                return limit
        return None

    def take(self, layouts: Sequence[Layout], name: str) -> Layout | None:
        """Choose the layout for one copy of a job, and draw on its limits; None if they don't allow it."""
        allowed = [layout for layout in layouts if not self.limit_reached(layout)]
        if not allowed:
            return None
        chosen = allowed[0]
        if len(allowed) > 1:
            placed = next((layout for layout in allowed if self._has_nodes(layout, name)), None)
            chosen = placed or next((layout for layout in allowed if self._can_launch(layout.parts)), chosen)
        for limit, amount in chosen.draws:
            self._drawn[limit] = self._drawn.get(limit, 0.0) + amount
        return chosen

    def give_back(self, layouts: Sequence[Layout]) -> None:
        for layout in layouts:
            for limit, amount in layout.draws:
                self._drawn[limit] -= amount

    def _has_nodes(self, layout: Layout, name: str) -> bool:
        """Whether this is the layout for which the copy has been given a node. To change it would waste that."""
        rows = [(self._state.requests.get(request_id), needs) for request_id, needs in named_parts(name, layout)]
        is_this = all(request and _share(request.needs) == _share(needs) for request, needs in rows)
        is_all = f"{name}:{len(rows) + 1}" not in self._state.requests or len(rows) == 1
        return is_this and is_all and any(request and request.node for request, _ in rows)

    def _misfit(self, parts: tuple[Part, ...]) -> str | None:
        reasons = (why_never(self._state, part.needs) for part in parts)
        return next(filter(None, reasons), None) or self._too_wide(parts)

    def _too_wide(self, parts: tuple[Part, ...]) -> str | None:
        """Say why a job can never have all its nodes at once.

        Otherwise some would be launched, and bill while waiting for the rest.
        """
        state, total = self._state, sum(part.nodes for part in parts)
        if total == 1:
            return None
        warm = reserved_usage(state, but_for_pool=parts[0].needs.pool)  # its own pool's serve it, or give way
        shares, used = Shares(state.policy.caps, terms_of(state), warm), Counter[str]()
        for needs, nodes in parts:
            for size in sorted(self._fitting(needs), key=lambda size: (size.cores, size.instance_price)):
                count = nodes if size.max_nodes is None else min(nodes, size.max_nodes - used[size.id])
                if count <= 0:
                    continue
                shape = smallest_shape(size, needs.scratch_bytes)
                shares.add(needs.role, shape, count - 1)
                if bound := shares.obstacle(needs.role, shape):
                    cap = f"what other roles' guarantees leave of {bound.name}" if bound.for_guarantees else bound.name
                    if self._fits_on_another_size(parts, warm):
                        return None
                    beside = ", beside those that are kept warm" if warm else ""
                    return f"It needs {total} nodes at once, which would pass {cap}{beside}."
                shares.add(needs.role, shape)
                used[size.id] += count
                nodes -= count
            if nodes:
                return f"It needs {total} nodes at once, which would pass its sizes' max_nodes."
        return None

    def _fits_on_another_size(self, parts: tuple[Part, ...], warm: dict[str, Usage]) -> bool:
        """Whether the caps allow all the nodes of any one size. That with the fewest cores may have the most memory."""
        state, (needs, _), total = self._state, parts[0], sum(part.nodes for part in parts)
        for size in self._fitting(needs):
            if (size.max_nodes or total) >= total and not any(size_refusal(part.needs, size) for part in parts):
                shape = smallest_shape(size, needs.scratch_bytes)
                shares = Shares(state.policy.caps, terms_of(state), warm)
                shares.add(needs.role, shape, total - 1)
                if shares.obstacle(needs.role, shape) is None:
                    return True
        return False

    def _can_launch_now(self, parts: tuple[Part, ...]) -> bool:
        headroom, allowed = self._headroom, self._problem.allowed
        for needs, nodes in parts:
            shapes = (smallest_shape(size, needs.scratch_bytes) for size in self._fitting(needs))
            sizes = [shape.size for shape in shapes if headroom.refusal(shape, needs) is None]
            if sum(allowed[size].count if size in allowed else nodes for size in sizes) < nodes:
                return False
        return headroom.nodes_left(parts[0].needs.role) >= sum(part.nodes for part in parts)

    def _fitting(self, needs: Needs) -> list[Size]:
        return [size for size in self._state.setup.sizes if size_refusal(needs, size) is None]

    @cached_property
    def _problem(self) -> Problem:
        return problem_for(self._state)

    @cached_property
    def _headroom(self) -> Headroom:
        return Headroom(self._problem)


def named_parts(name: str, layout: Layout) -> list[tuple[str, Needs]]:
    """Name the request for each node of one copy of a job."""
    each = [needs for needs, nodes in layout.parts for _ in range(nodes)]
    return [(name, each[0])] if len(each) == 1 else [(f"{name}:{at + 1}", needs) for at, needs in enumerate(each)]


def _share(needs: Needs) -> tuple[object, ...]:
    """Return what a layout gives one node, without the zone and the like that its request adds."""
    return needs.pool, needs.cores, needs.ram_bytes, needs.gpus, needs.sizes
