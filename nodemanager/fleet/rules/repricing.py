"""New prices for the same config. Unlike an edit, they give no failing size another chance."""

from dataclasses import replace

from nodemanager.fleet.agenda import Topic
from nodemanager.fleet.events import Repriced
from nodemanager.fleet.state import State
from nodemanager.model.quantities import counted, format_price


def repriced(state: State, event: Repriced) -> None:
    """A node keeps the price that it was launched at."""
    before = state.setup.sizes
    after = tuple(replace(size, instance_price=event.prices.get(size.id, size.instance_price)) for size in before)
    moves = [(old, new) for old, new in zip(before, after, strict=True) if old != new]
    if not moves:
        return
    state.setups.set(replace(state.setup, sizes=after))
    state.agenda.touch(Topic.PLAN)
    old, new = max(moves, key=lambda move: abs(move[0].instance_price - move[1].instance_price))
    largest = f"{old.id}, from {format_price(old.instance_price)} to {format_price(new.instance_price)}"
    state.record("prices.changed", f"New prices for {counted(len(moves), 'size')}; the largest change is {largest}.")
