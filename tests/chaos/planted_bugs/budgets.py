"""Bugs in budgets."""

from nodemanager.fleet.budgets import commitments, periods, watch
from tests.chaos.planted_bugs.bug import Bug

BUGS = [
    Bug(
        "a budget forgets what was spent before a restart",
        periods.open_period,
        right="window, closed_dollars)",
        wrong="window, {})",
        finding="spent, and the ledger",
        seed=0,
        phase="budgets",
    ),
    Bug(
        "a budget leaves out what running work has committed",
        commitments._bills_until,
        right="max(last, state.now) +",
        wrong="state.now +",
        finding="work was let in that takes",
        seed=68,
        phase="budgets",
    ),
    Bug(
        "a budget's events are not remembered",
        watch._announce,
        right="announced=latest",
        wrong="announced=()",
        finding="came twice in one period",
        seed=2,
        phase="budgets",
    ),
]
