import os
import subprocess
import sys
from typing import get_args

import pytest

from nodemanager.fleet import events, reconcile
from tests.chaos.run import run_seed

SEEDS_PER_TEST = 20


def check(seeds):
    for seed in seeds:
        outcome = run_seed(seed)
        assert outcome.failure is None, outcome.report()


def test_the_promises_hold_for_a_few_seeds():
    check(range(3))


@pytest.mark.slow
def test_every_kind_of_event_is_sent(monkeypatch):
    unsent, apply = set(get_args(events.Event)), reconcile.apply

    def note_and_apply(state, event, now):
        unsent.discard(type(event))
        return apply(state, event, now)

    monkeypatch.setattr(reconcile, "apply", note_and_apply)
    for seed in range(100):
        if unsent:
            run_seed(seed)
    assert not unsent


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 300, SEEDS_PER_TEST))
def test_the_promises_hold_for_more(first):
    check(range(first, first + SEEDS_PER_TEST))


@pytest.mark.slow
def test_a_seed_tells_the_same_story_in_any_process():
    command = [sys.executable, "-m", "tests.chaos", "--seed", "7"]
    for hash_seed in ("1", "2"):
        told = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": hash_seed}, capture_output=True, text=True)
        assert told.stdout == run_seed(7).story + "\n"
    assert "The daemon is killed." in told.stdout
