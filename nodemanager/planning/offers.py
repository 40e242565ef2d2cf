"""Jobs and sizes as arrays, for the packers. Amounts are (cores, ram, gpus, scratch), with bytes in GiB."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from nodemanager.model.quantities import GIB
from nodemanager.model.requests import Job, Needs
from nodemanager.model.scratch import ALLOWANCES, free_bytes_from, shape_of
from nodemanager.model.sizes import Shape, Size
from nodemanager.planning.feasibility import size_refusal
from nodemanager.planning.identity import ByIdentity

Array = NDArray[np.float64]
Load = list[Job]  # the jobs of one node
SCRATCH = 3  # the column; it alone can be bought by the GiB


@dataclass(frozen=True, slots=True)
class Offers:
    """Sizes as arrays, one row for each. Prices are linear here; a node's true price is that of `shape_of`."""

    sizes: tuple[Size, ...]
    room: Array  # the most that one node can hold
    price: Array  # of the smallest node
    included: Array  # the scratch that this price buys
    scratch_rate: Array  # for each GiB beyond that

    def __len__(self) -> int:
        return len(self.sizes)

    def only(self, mask: NDArray[np.bool_]) -> "Offers":
        sizes = tuple(compress(self.sizes, mask.tolist()))
        return Offers(sizes, self.room[mask], self.price[mask], self.included[mask], self.scratch_rate[mask])

    def with_surcharge(self, per_node: float) -> "Offers":
        """Makes a packer prefer fewer, larger nodes."""
        return replace(self, price=self.price + per_node)

    def prices(self, load: Array) -> Array:
        """Return the price of one node of each size for this load; infinite where it doesn't fit."""
        price = self.price + self.scratch_rate * np.maximum(load[SCRATCH] - self.included, 0)
        return np.where((self.room >= load).all(axis=1), price, np.inf)

    def fair_prices(self, amounts: Array) -> Array:
        """For each row of amounts, its least share of the price of a node that others fill."""
        limits = self.room[:, :SCRATCH].T
        share = np.zeros((len(amounts), len(self)))
        for column, limit in enumerate(limits):
            np.maximum(share, amounts[:, column, None] / np.maximum(limit, 1e-9), out=share)
        scratch = amounts[:, SCRATCH, None]
        np.maximum(share, scratch / np.maximum(self.room[:, SCRATCH], 1e-9), out=share)
        price = share * self.price + self.scratch_rate * np.maximum(scratch - share * self.included, 0)
        least: Array = np.where(share <= 1, price, np.inf).min(axis=1)
        return least


def amounts_of(needs: Needs) -> tuple[float, float, float, float]:
    """Return the needs as amounts. These and their sums are exact, as bytes divided by a power of two lose nothing."""
    return needs.cores, needs.ram_bytes / GIB, needs.gpus, needs.scratch_bytes / GIB


@lru_cache(maxsize=4096)
def kind_of(needs: Needs) -> Needs:
    """Strip the amounts from needs. Jobs of one kind may use the same sizes and, unless exclusive, share a node."""
    return replace(needs, cores=0, ram_bytes=0, scratch_bytes=0, gpus=min(needs.gpus, 1))


def all_offers(kind: Needs, sizes: Iterable[Size]) -> Offers:
    """The sizes that this kind of job may use."""
    return _offers(_for_anyone(kind), ByIdentity(sizes))[0]


def offers_for(kind: Needs, sizes: Iterable[Size]) -> Offers:
    """The sizes that this kind of job may use, without those that another matches in every way."""
    return _offers(_for_anyone(kind), ByIdentity(sizes))[1]


@lru_cache(maxsize=4096)
def _for_anyone(kind: Needs) -> Needs:
    """Strip what has no bearing on the offers, so that more kinds share them."""
    return replace(kind, role="", exclusive=False, disks=(), excluded=())


@lru_cache(maxsize=512)
def _offers(kind: Needs, sizes: ByIdentity[Size]) -> tuple[Offers, Offers]:
    if kind.max_scratch_bytes:  # each job may have its own, and whatever beats a size can also grow as far
        every, best = _offers(replace(kind, max_scratch_bytes=None), sizes)
        least = kind.max_scratch_bytes / GIB
        return every.only(every.room[:, SCRATCH] >= least), best.only(best.room[:, SCRATCH] >= least)
    usable = tuple(size for size in sizes if kind.size in (None, size.id) and size_refusal(kind, size) is None)
    rows = np.array([_row(size) for size in usable]).reshape(-1, 7)
    offers = Offers(usable, rows[:, :4], rows[:, 4], rows[:, 5], rows[:, 6])
    merits = rows * (1, 1, 1, 1, -1, 1, -1)
    matches = (merits[:, None] >= merits[None, :]).all(axis=2)
    beaten = matches & ~matches.T | np.triu(matches & matches.T, k=1)  # of equals, the first in the config stays
    return offers, offers.only(~beaten.any(axis=0))


def smallest_shape(size: Size, scratch_bytes: int = 0) -> Shape:
    """As `shape_of`, from a cache, as requests that wait are planned for again and again."""
    return _shape_of(ByIdentity([size]), scratch_bytes)


@lru_cache(maxsize=8192)
def _shape_of(size: ByIdentity[Size], scratch_bytes: int) -> Shape:
    return shape_of(size[0], scratch_bytes)


def total_of(jobs: Sequence[Job]) -> Array:
    total: Array = np.array([amounts_of(job.needs) for job in jobs]).sum(axis=0)
    return total


@lru_cache(maxsize=4096)
def _row(size: Size) -> tuple[float, ...]:
    smallest, most = smallest_shape(size), size.most_scratch_bytes
    raw_bytes = smallest.storage.total_bytes + sum(volume.size_gib for volume in smallest.volumes) * GIB
    included = min(max(free_bytes_from(raw_bytes, size.filesystem) - size.reserve_bytes, size.scratch_bytes), most)
    per_raw_gib = size.profile.hourly_price(1) - size.profile.hourly_price(0)
    rate = per_raw_gib * float(1 + ALLOWANCES[size.filesystem][0]) if most > included else 0.0
    return size.cores, size.ram_bytes / GIB, size.gpus, most / GIB, smallest.price, included / GIB, rate
