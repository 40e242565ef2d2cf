"""Groups the jobs that may use the same sizes, packs them, and chooses each node's shape with a reason for it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, takewhile

import numpy as np

from nodemanager.model.quantities import GIB, counted, format_price
from nodemanager.model.requests import Job, Needs
from nodemanager.model.settings import Packing
from nodemanager.model.sizes import Shape, Size
from nodemanager.planning.disks import sizes_for
from nodemanager.planning.headroom import Headroom
from nodemanager.planning.offers import (
    SCRATCH,
    Array,
    Load,
    Offers,
    all_offers,
    amounts_of,
    offers_for,
    smallest_shape,
    total_of,
)
from nodemanager.planning.packing.by_lifetime import pack_for_lifetime
from nodemanager.planning.packing.tight import pack_tight
from nodemanager.planning.problem import PlannedNode, Problem

# Between shapes this close in price the faster wins, unless they are as close in speed as rounding makes them.
SAME_PRICE_SHARE = 0.01
SAME_SPEED_SHARE = 0.02
MOST_SPEEDS_COMPARED = 8  # a config may have hundreds of sizes at nearly one price


class Market:
    """The sizes that one kind of job can be given under the present headroom."""

    def __init__(self, kind: Needs, problem: Problem, headroom: Headroom) -> None:
        sizes = sizes_for(kind, problem.sizes, problem.disks)
        open_sizes = headroom.open_sizes(sizes, kind)
        self.kind = kind
        self.jobs: list[Job] = []
        self.every = all_offers(kind, sizes)
        self.open = all_offers(kind, open_sizes)
        self._best = offers_for(kind, open_sizes)
        self._open_rows = {size.id: row for row, size in enumerate(self.open.sizes)}
        self._headroom = headroom
        self._is_all_open = len(self.open) == len(self.every) and bool((self.open.room == self.every.room).all())
        self._has_one_node = any(problem.disks[name].spec.volume_id for name in kind.disks)
        self._chosen: dict[bytes, tuple[Shape, str]] = {}

    def can_launch(self, needs: Needs) -> bool:
        amounts = np.array(amounts_of(needs))
        if self._is_all_open:
            return bool((self._best.room >= amounts).all(axis=1).any())
        price = self._best.prices(amounts).min(initial=np.inf)
        if price == np.inf:
            return False
        cheapest = next(shapes_by_price(amounts, self.every))
        if cheapest.size in self._open_rows and self._headroom.refusal(cheapest, needs) is None:
            # Its shape may be one that is left out of packing, and then it gets a node of its own.
            return bool((self.open.room[self._open_rows[cheapest.size]] >= amounts).all())
        return bool(price <= self._headroom.most_worth_paying(cheapest, needs))

    def pack(self, packing: Packing, surcharge: float = 0.0) -> list[Load]:
        if self.kind.exclusive or len(self.jobs) < 2:
            return [[job] for job in self.jobs]
        if self._has_one_node:  # any that this node leaves out have to wait for the volume
            return pack_tight(self.jobs, self._best.with_surcharge(float(self._best.price.max())))
        packer = pack_tight if packing is Packing.TIGHT else pack_for_lifetime
        return packer(self.jobs, self._best.with_surcharge(surcharge))

    def price_of(self, load: Load) -> float:
        return float(self._best.prices(total_of(load)).min())

    def node_for(self, load: Load) -> PlannedNode:
        total = total_of(load)
        key = total.tobytes()
        if key not in self._chosen:
            self._chosen[key] = self._choose(total)
        shape, reason = self._chosen[key]
        return PlannedNode(shape, self.kind.role, tuple(load), reason)

    def _choose(self, total: Array) -> tuple[Shape, str]:
        shapes = shapes_by_price(total, self.open)
        shape, *others = islice(shapes, 2)
        faster = self._faster_than(shape, chain(others, shapes), round(total[SCRATCH] * GIB))
        if not self._is_all_open:
            cheapest = next(shapes_by_price(total, self.every))
            if cheapest.price < shape.price:
                obstacle = self._headroom.refusal(cheapest, self.kind)
                obstacle = obstacle or f"{cheapest.size} has failed with much scratch"
                if faster:
                    return faster, f"{why_faster(faster, shape)} {second_best(shape, obstacle)}"
                return shape, second_best(shape, obstacle)
        if faster:
            return faster, why_faster(faster, shape)
        return shape, why_cheapest(total, self.open, shape, others[0] if others else None)

    def _faster_than(self, cheapest: Shape, dearer: Iterable[Shape], scratch_bytes: int) -> Shape | None:
        """Of the shapes that cost nearly the same and may be launched, the fastest, if it beats the cheapest."""
        best, seconds = None, _seconds_on_volumes(cheapest, scratch_bytes)
        if not seconds:
            return None
        most = cheapest.price * (1 + SAME_PRICE_SHARE)
        for shape in takewhile(lambda shape: shape.price <= most, islice(dearer, MOST_SPEEDS_COMPARED)):
            its_seconds = _seconds_on_volumes(shape, scratch_bytes)
            is_known = shape.ebs_rate is not None or not its_seconds  # or else it may be far slower than its volumes
            is_faster = is_known and its_seconds < seconds * (1 - SAME_SPEED_SHARE)
            if is_faster and self._headroom.refusal(shape, self.kind) is None:
                best, seconds = shape, its_seconds
        return best


def _seconds_on_volumes(shape: Shape, scratch_bytes: int) -> float:
    """How long it takes to write the part of this much scratch that instance storage, which comes first, can't hold."""
    speed = shape.throughput
    return max(scratch_bytes - shape.storage.total_bytes, 0) / speed.rate if speed else 0.0


def why_faster(chosen: Shape, cheapest: Shape) -> str:
    return (
        f"{chosen.size}, at {format_price(chosen.price)}, has faster scratch than {cheapest.size}, "
        f"at {format_price(cheapest.price)}, and costs at most {SAME_PRICE_SHARE:.0%} more."
    )


def second_best(shape: Shape, obstacle: str | None) -> str:
    return f"{shape.size} is the cheapest size to be had, at {format_price(shape.price)}, because {obstacle}."


# Nodes whose scratch is this close get the same volumes, and so can be launched in one call.
ALIKE_SHARE = 0.01


def shapes_by_price(load: Array, offers: Offers) -> Iterator[Shape]:
    """Yield the shapes that fit a load, cheapest first.

    Linear prices are never above true ones, so few shapes need working out.
    """
    prices, scratch_bytes = offers.prices(load), round(load[SCRATCH] * GIB)
    found: list[Shape] = []
    for row in np.argsort(prices, kind="stable")[: np.isfinite(prices).sum()]:
        while found and found[0].price <= prices[row]:
            yield found.pop(0)
        found.append(smallest_shape(offers.sizes[row], scratch_bytes))
        found.sort(key=lambda shape: shape.price)
    yield from found


def why_cheapest(load: Array, offers: Offers, chosen: Shape, runner_up: Shape | None) -> str:
    price = format_price(chosen.price)
    if runner_up is None:
        return f"{chosen.size} is the only size that fits, at {price}."
    fitting = counted(int((offers.room >= load).all(axis=1).sum()), "size")
    next_best = f"{runner_up.size} at {format_price(runner_up.price)}"
    return f"{chosen.size} is the cheapest of {fitting} that fit, at {price}; next is {next_best}."


def made_alike(nodes: Sequence[PlannedNode], sizes: Sequence[Size]) -> list[PlannedNode]:
    """Round up the scratch of nearly equal nodes, so that they can be launched in one call."""
    elastic = {size.id for size in sizes if size.max_scratch_bytes}
    larger: dict[tuple[str, tuple[str, ...]], Shape] = {}
    result = list(nodes)
    for number in sorted(range(len(nodes)), key=lambda number: -nodes[number].shape.scratch_bytes):
        node = nodes[number]
        shape, key = node.shape, (node.shape.size, node.shape.disks)
        like = larger.get(key) if shape.size in elastic and shape.volumes else None
        if like is None or like.scratch_bytes > shape.scratch_bytes * (1 + ALIKE_SHARE):
            larger[key] = shape
        elif like.scratch_bytes != shape.scratch_bytes:
            reason = node.reason.replace(format_price(shape.price), format_price(like.price), 1)
            result[number] = replace(node, shape=like, reason=reason)
    return result
