"""A simulator that finds nothing proves nothing, unless it is seen to find bugs. Each of these is planted in turn."""

import re
import warnings
from functools import partial
from itertools import chain, islice

import pytest

from tests.chaos.planted_bugs import budgets, disks, engine, growth, launches, nodes, requests, roles
from tests.chaos.run import run_seed, seeds_with

pytestmark = pytest.mark.slow
MOST_SEEDS = 1000
BUGS = [bug for subject in (budgets, disks, engine, growth, launches, nodes, requests, roles) for bug in subject.BUGS]


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_the_simulator_catches(monkeypatch, bug):
    bug.plant(monkeypatch)
    phase = bug.phase
    # Other bugs are sought without growth, clients or budgets, so that changes to those leave their stories alone.
    run = partial(run_seed, may_grow=phase == "growth", may_exec=phase == "exec", may_budget=phase == "budgets")
    outcomes = map(run, chain([bug.seed], islice(seeds_with(phase), MOST_SEEDS)))
    caught = next((outcome for outcome in outcomes if re.search(bug.finding, outcome.failure or "")), None)
    assert caught, f"{MOST_SEEDS} seeds did not find it"
    assert f"--seed {caught.seed}" in caught.report()
    if caught.seed != bug.seed:
        warnings.warn(f"To save the search, set seed={caught.seed} for {bug.name!r}.", stacklevel=1)
