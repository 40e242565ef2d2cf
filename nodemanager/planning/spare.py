"""Makes a new node's spare cores usable by the jobs that are likely to come while it lives."""

from collections.abc import Sequence

import numpy as np

from nodemanager.model.requests import Needs
from nodemanager.planning.offers import SCRATCH, Array, Offers, amounts_of

LEAST_HISTORY = 20  # requests; fewer say nothing about those to come
SHORTEST_MEMORY = 600.0
EXPECTED_USE = 0.5  # of spare room that suits every recent request
DOUBT = 5  # requests that didn't suit it, added to those seen
MOST_PRICE_RATIO = 1.5
_EXTRA_GIB = np.array([0, *(2.0 ** np.arange(2, 13))])


class Forecast:
    """The recent past, taken for the near future."""

    def __init__(self, recent: Sequence[tuple[float, Needs]], offers: Offers) -> None:
        self._offers = offers
        self._ages = np.array([age for age, _ in recent])
        self._amounts = np.array([amounts_of(needs) for _, needs in recent])
        self._worth = np.nan_to_num(offers.fair_prices(self._amounts), posinf=0)

    def outfit(self, load: Array, life: float) -> tuple[int, float]:
        """The offer, and the GiB of scratch, that cost least once what the spare room should earn is taken off."""
        offers, seen = self._offers, self._ages < max(life, SHORTEST_MEMORY)
        prices = offers.prices(load)
        choices = np.flatnonzero(prices <= prices.min() * MOST_PRICE_RATIO)
        amounts, spare = np.maximum(self._amounts[seen], 1e-9), offers.room[choices] - load + 1e-9
        by_cores = np.floor((spare[:, None, :SCRATCH] / amounts[:, :SCRATCH]).min(axis=2))
        if not by_cores.any():
            return int(prices.argmin()), float(load[SCRATCH])
        included = np.maximum(offers.included[choices] - load[SCRATCH], 0)[:, None]
        extra = np.minimum(np.maximum(_EXTRA_GIB, included), spare[:, SCRATCH, None] - 1e-9)
        taken = np.minimum(by_cores[:, None, :], np.floor((extra[:, :, None] + 1e-9) / amounts[:, SCRATCH]))
        earned = EXPECTED_USE * (taken @ self._worth[seen]) / (len(amounts) + DOUBT)
        net = prices[choices, None] + offers.scratch_rate[choices, None] * (extra - included) - earned
        row, column = np.unravel_index(net.argmin(), net.shape)
        bought = extra[row, column] if extra[row, column] > included[row, 0] else 0
        return int(choices[row]), float(load[SCRATCH] + bought)
