"""Bugs in the order of the engine's steps, and in what it stores."""

from nodemanager.fleet import engine
from tests.chaos.planted_bugs.bug import Bug

BUGS = [
    Bug(
        "a launch is sent although the store failed",
        engine.Engine.step,
        right="return self._take_back(events, error, steady_now)\n    for table",
        wrong="launches = [command for command in step.commands if hasattr(command, 'launch')]\n"
        "        return Step(self._take_back(events, error, steady_now).answers, launches)\n    for table",
        finding="the stored state doesn't count it|KeyError: 'launch-",
        seed=33,
    ),
    Bug(
        "weights are not stored",
        engine.Engine.step,
        right="if name in STORED_TABLES",
        wrong="if name in STORED_TABLES and name != 'weights'",
        finding="the terms are not those that were acknowledged",
        seed=9,
    ),
    Bug(
        "imports are not stored",
        engine.Engine.step,
        right="if name in STORED_TABLES",
        wrong="if name in STORED_TABLES and name != 'disks'",
        finding="the disks are not those that were acknowledged",
        seed=10,
    ),
    Bug(
        "a query is answered before the indexes are brought up to date",
        engine.Engine._decide,
        right="None if isinstance(event, Query) else self._apply(event, now)",
        wrong="self._apply(event, now)",
        finding="KeyError",
        seed=3,
    ),
]
