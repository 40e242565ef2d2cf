"""`packing = tight`: the least dollars an hour for jobs that all run at once.

A linear program says what each job is worth, and nodes are filled for the most worth a dollar. The nodes that waste
most are then emptied and packed again. A few jobs are packed exactly.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from nodemanager.model.requests import Job
from nodemanager.planning.offers import Array, Load, Offers, amounts_of
from nodemanager.planning.relaxation import Indices, fitting, worth_of
from nodemanager.planning.tight_exact import MOST_JOBS, best_split
from nodemanager.planning.tight_fill import Pattern, fill_nodes
from nodemanager.planning.tight_prices import PriceList

_TOLERANCE = 2e-3
_BIAS = 0.1
# Each round repacks the most wasteful nodes, up to this share of the jobs, with this bias.
_ROUNDS = ((0.25, 0.05), (0.12, 0.2), (0.06, 0.02), (0.03, 0.1), (0.01, 0.3))
_LEAST_REPACKED = 400  # jobs in the first round; small problems can afford to be repacked whole


def pack_tight(jobs: Sequence[Job], offers: Offers) -> list[Load]:
    """The jobs are of one kind, not exclusive, and each fits some offer. Loads come oldest first."""
    if len(jobs) <= 1:
        return [[job] for job in jobs]
    places: dict[tuple[float, ...], list[int]] = {}
    for place, job in enumerate(jobs):
        places.setdefault(amounts_of(job.needs), []).append(place)
    counts = np.array([len(alike) for alike in places.values()])
    patterns = _Packer(np.array(list(places), float), PriceList.of(offers)).pack(counts)
    queues = [iter(alike) for alike in places.values()]
    loads = sorted(sorted(next(queues[row]) for row in pattern) for pattern in patterns)
    return [[jobs[place] for place in load] for load in loads]


class _Packer:
    def __init__(self, amounts: Array, prices: PriceList) -> None:
        self.amounts = amounts
        self.prices = prices

    def pack(self, counts: Indices) -> list[Pattern]:
        rows = np.arange(len(counts))
        jobs = int(counts.sum())
        if jobs <= MOST_JOBS:
            return self._exactly(np.repeat(rows, counts).tolist())
        worth = self._worth(rows, counts)
        patterns = self._fill(rows, counts, worth, _BIAS)
        for share, bias in _ROUNDS:
            wasteful, kept = self._most_wasteful(patterns, worth, share * max(jobs, 4 * _LEAST_REPACKED))
            rows, counts = np.unique(list(chain(*wasteful)), return_counts=True)
            again = self._fill(rows, counts, self._worth(rows, counts), bias)
            patterns = kept + min(wasteful, again, key=lambda some: self._prices(some).sum())
        return self._no_worse_than_alone(patterns)

    def _worth(self, rows: Indices, counts: Indices) -> Array:
        amounts, offers = self.amounts[rows], self.prices.offers
        return worth_of(amounts, counts.astype(float), fitting(amounts, offers), offers, _TOLERANCE)

    def _fill(self, rows: Indices, counts: Indices, worth: Array, bias: float) -> list[Pattern]:
        return [rows[pattern].tolist() for pattern in fill_nodes(self.amounts[rows], counts, worth, self.prices, bias)]

    def _exactly(self, rows: list[int]) -> list[Pattern]:
        return [[rows[place] for place in node] for node in best_split(self.amounts[rows], self.prices)]

    def _prices(self, patterns: list[Pattern]) -> Array:
        return self.prices.cheapest(_sums(self.amounts, patterns))

    def _most_wasteful(self, patterns: list[Pattern], worth: Array, jobs: float) -> tuple[list[Pattern], list[Pattern]]:
        """The nodes that give least for a dollar, enough to hold this many jobs, and the others."""
        order = np.argsort(_sums(worth, patterns) / (self._prices(patterns) + 1e-12), kind="stable")
        ranked = [patterns[place] for place in order]
        cut = int(np.searchsorted(np.cumsum([len(pattern) for pattern in ranked]), jobs)) + 1
        return ranked[:cut], ranked[cut:]

    def _no_worse_than_alone(self, patterns: list[Pattern]) -> list[Pattern]:
        apart = _sums(self.prices.cheapest(self.amounts), patterns) < self._prices(patterns) - 1e-12
        return [
            node
            for pattern, split in zip(patterns, apart, strict=True)
            for node in ([[row] for row in pattern] if split else [pattern])
        ]


def _sums(values: Array, patterns: list[Pattern]) -> Array:
    """For each pattern, the sum of its rows."""
    starts = np.cumsum([0] + [len(pattern) for pattern in patterns[:-1]])
    return np.add.reduceat(values[list(chain(*patterns))], starts)
