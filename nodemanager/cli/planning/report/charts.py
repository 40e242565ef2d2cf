"""The figures behind the report's charts. A chart has a fixed number of steps, however many jobs there are."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from nodemanager.model.budgets import format_dollars

Span = tuple[float, float, float]  # from, until and height
STEPS = 240
_TIME_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


@dataclass(frozen=True, slots=True)
class Layer:
    name: str
    color: str  # a CSS variable's name
    values: Sequence[float]


@dataclass(frozen=True, slots=True)
class Chart:
    """A stacked area chart. Each position is a share of its axis, from 0 to 1."""

    title: str
    peak: str
    layers: Sequence[Layer]  # the values are those of each layer's upper edge
    value_ticks: Sequence[tuple[float, str]]  # position and label
    time_ticks: Sequence[tuple[float, str]]


def peaks(spans: Iterable[Span], start: float, end: float) -> list[float]:
    """Return the greatest total height of the spans in each step from `start` to `end`."""
    changes: dict[float, float] = defaultdict(float)
    for begin, finish, height in spans:
        changes[begin] += height
        changes[finish] -= height
    moments, highest = sorted(changes), [0.0] * STEPS
    levels = accumulate(changes[moment] for moment in moments)
    places = ((moment - start) / (end - start) * STEPS for moment in moments)
    for level, (begin, finish) in zip(levels, pairwise(places), strict=False):
        for step in range(int(begin), min(math.ceil(finish), STEPS)):
            highest[step] = max(highest[step], level)
    return highest


def stacked_chart(title: str, layers: Sequence[Layer], seconds: float, in_dollars: bool = False) -> Chart:
    """Scale the layers, of which the first is at the bottom. Each one's values include those of the layers below."""
    peak, prefix = max(layers[-1].values), "$" if in_dollars else ""
    highest = peak or 1.0
    tick = _round_step(highest / 4 if in_dollars else max(highest / 4, 1))
    ceiling = tick * math.ceil(highest / tick - 1e-9)
    stacked = [replace(layer, values=[y / ceiling for y in layer.values]) for layer in layers]
    ticks = [(n * tick / ceiling, f"{prefix}{n * tick:,.10g}") for n in range(round(ceiling / tick) + 1)]
    return Chart(title, format_dollars(peak) if in_dollars else f"{peak:,.0f}", stacked, ticks, _time_ticks(seconds))


def _time_ticks(seconds: float) -> list[tuple[float, str]]:
    unit, name = next((pair for pair in _TIME_UNITS if seconds >= 3 * pair[0]), _TIME_UNITS[-1])
    tick = max(1.0, _round_step(seconds / unit / 10))
    return [(n * tick * unit / seconds, f"{n * tick:,.0f} {name}") for n in range(int(seconds / unit / tick) + 1)]


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
