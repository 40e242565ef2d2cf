"""Running sums of what each branch of roles has spent and committed, so that a budget is read in constant time.

None of this is stored. The closed charges of a period are read from the ledger when it is first needed, and the rest
comes from the nodes and their meters. So a budget can't disagree with the ledger, whatever has happened to the daemon.
"""

from collections.abc import Mapping

from nodemanager.fleet.state.rows import Outlay, Tally
from nodemanager.fleet.state.state import State
from nodemanager.model.budgets import Budget, Period, Standing, Window, budget_scopes
from nodemanager.model.cost import HOUR, Charge

# Sums are whole numbers, so that they don't drift: nanodollars an hour, times milliseconds.
_NANO = 10**9
_UNITS_PER_DOLLAR = _NANO * HOUR * 1000
_NOTHING = Tally()


def open_window(state: State, period: Period, window: Window, closed_dollars: Mapping[str, float]) -> None:
    """Begin a period's sums afresh, from what each role's closed charges come to in it."""
    close_window(state, period)
    state.budget_windows.put(period, window)
    for role, dollars in closed_dollars.items():
        units = round(dollars * _UNITS_PER_DOLLAR)
        _add(state, period, role, Tally(units, 0, units))
    for outlay in state.outlays.values():
        _add(state, period, outlay.role, _part_of(outlay, window))


def close_window(state: State, period: Period) -> None:
    state.budget_windows.drop(period)
    for key in [key for key in state.tallies if key[0] is period]:
        state.tallies.drop(key)


def add_closed(state: State, charge: Charge) -> None:
    """Count a charge that is going into the ledger."""
    for period in state.budget_windows:
        window = state.budget_windows[period]
        units = _units(charge.instance_price + charge.volumes_price, charge.start, charge.end or 0, *window[:2])
        _add(state, period, charge.role, Tally(units, 0, units))


def replace_outlay(state: State, node_id: str, new: Outlay | None) -> None:
    old = state.outlays.get(node_id)
    if new == old:
        return
    if new:
        state.outlays.put(node_id, new)
    else:
        state.outlays.drop(node_id)
    for period in state.budget_windows:
        window = state.budget_windows[period]
        for outlay, sign in ((old, -1), (new, 1)):
            if outlay:
                _add(state, period, outlay.role, _part_of(outlay, window), sign)


def standing_of(budget: Budget, window: Window, tally: Tally | None, now: float) -> Standing:
    tally, now = tally or _NOTHING, min(max(now, window.start), window.end)
    spent = max(tally.base + tally.rate * _milliseconds(now), 0)
    amounts = spent, max(tally.projected - spent, 0), tally.projected_next
    return Standing(budget, window, now, *(units / _UNITS_PER_DOLLAR for units in amounts))


def standing(state: State, budget: Budget) -> Standing:
    tally = state.tallies.get((budget.period, budget.role))
    return standing_of(budget, state.budget_windows[budget.period], tally, state.now)


def price_now(state: State, budget: Budget) -> float:
    """Return the dollars an hour at which the budget is being spent."""
    return (state.tallies.get((budget.period, budget.role)) or _NOTHING).rate / _NANO


def _add(state: State, period: Period, role: str, part: Tally, sign: int = 1) -> None:
    for scope in budget_scopes(role):
        old = state.tallies.get((period, scope)) or _NOTHING
        state.tallies.put((period, scope), Tally(*(was + sign * more for was, more in zip(old, part, strict=True))))
        if scope in state.budgets:
            state.workqueue.touch_budget(scope)


def _part_of(outlay: Outlay, window: Window) -> Tally:
    start, end, next_end = window
    is_running = outlay.metered_until is None
    metered_until = outlay.since if outlay.metered_until is None else outlay.metered_until
    metered = _units(outlay.metered_price, outlay.metered_since, metered_until, start, end)
    rate = round(outlay.metered_price * _NANO) if is_running else 0
    return Tally(
        -rate * _milliseconds(max(outlay.metered_since, start)) if is_running else metered,
        rate,
        metered + _units(outlay.price, outlay.since, outlay.until, start, end),
        _units(outlay.price, outlay.since, outlay.until, end, next_end),
    )


def _units(price: float, since: float, until: float, start: float, end: float) -> int:
    """Return what a price comes to from `since` to `until`, counting only the part from `start` to `end`."""
    return round(price * _NANO) * max(_milliseconds(min(until, end)) - _milliseconds(max(since, start)), 0)


def _milliseconds(time: float) -> int:
    return round(time * 1000)
