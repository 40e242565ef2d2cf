"""A simulator that finds nothing proves nothing, unless it is seen to find bugs. Each of these is planted in turn."""

import inspect
import re
import textwrap

import pytest

from nodemanager.fleet import engine, readiness, rooms
from nodemanager.fleet.rules import continuity, launches, listing, sweeper, termination
from nodemanager.planning import usage
from nodemanager.simulation.chaos.run import run_seed

pytestmark = pytest.mark.slow

MOST_SEEDS = 300
# The function, its right code, the wrong code, and what the simulator must then say.
BUGS = {
    "a new token on each retry": (
        launches.send,
        "StartInstances(launch.id, launch.order)",
        "StartInstances(launch.id, replace(launch.order, client_token=state.random.randbytes(8).hex()))",
        "double launch",
    ),
    "a time-out taken for a refusal": (
        launches.failed,
        "error.failure is Failure.UNKNOWN or len",
        "len",
        "the stored state doesn't count it",
    ),
    "a restart forgets that a call was under way": (
        continuity.started,
        "calling=False, unsure_at=state.now",
        "calling=False",
        "the stored state doesn't count it",
    ),
    "a launch is sent although the store failed": (
        engine.Engine.step,
        "return self._take_back(events, error)",
        "return Step(self._take_back(events, error).answers, [c for c in step.commands if hasattr(c, 'order')])",
        "the stored state doesn't count it",
    ),
    "one listing is believed": (
        listing._note_missing,
        "state.agenda.touch_node(node.id)",
        "vanish(state, node)",
        "was ended while it ran|doesn't count it",
    ),
    "the price cap leaves out volumes": (
        usage.Usage.plus,
        "shape.price",
        "shape.instance_price",
        "has passed the cap max_total_price",
    ),
    "room on a node ignores scratch that is only placed": (
        rooms.room_on,
        ") - placed",
        ")",
        "room is held twice",
    ),
    "the first report's memory is not checked": (
        readiness._shortcoming,
        "report.ram_bytes is not None and",
        "False and",
        "lacks the ram_bytes promised",
    ),
    "a failed terminate is not tried again": (
        termination.failed,
        "node.id, delay,",
        "node.id, 10**9,",
        "long after the faults stopped",
    ),
    "the sweeper ignores who owns a volume": (
        sweeper._is_leak,
        "volume.tags.get(OWNER_TAG) != state.register.value.owner or",
        "",
        "someone else's volume was deleted",
    ),
}


def plant(monkeypatch, function, right, wrong):
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(right) == 1, "the code has changed; plant this bug another way"
    defined = {}
    exec(source.replace(right, wrong), function.__globals__, defined)
    monkeypatch.setattr(function, "__code__", defined[function.__name__].__code__)


@pytest.mark.parametrize("bug", BUGS)
def test_the_simulator_catches(monkeypatch, bug):
    *change, finding = BUGS[bug]
    plant(monkeypatch, *change)
    outcomes = map(run_seed, range(MOST_SEEDS))
    caught = next((outcome for outcome in outcomes if re.search(finding, outcome.failure or "")), None)
    assert caught, f"{MOST_SEEDS} seeds did not find it"
    assert f"--seed {caught.seed}" in caught.report()
    print(f"caught by seed {caught.seed}")
