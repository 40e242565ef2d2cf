"""Work that is too much for one step. It is done a part at a time, so that callers are answered in between."""

import math

from nodemanager.fleet.nodes import cloud_sync
from nodemanager.fleet.provisioning import plan_commit
from nodemanager.fleet.requests import intake, matching
from nodemanager.fleet.state.state import State

PARTS_PER_TURN = 4  # of a long intake, for each part of other work


def note_start(state: State) -> None:
    since = min(state.backlog_since.value, state.now) if state.has_backlog else math.inf
    if since != state.backlog_since.value:
        state.backlog_since.set(since)


def work_on(state: State) -> None:
    """Do one part. A batch comes first, as its caller is waiting, but a stream of them must leave the rest a turn."""
    if state.intake:
        number = intake.admit_a_part(state)
        matching.put_off(state)  # a batch is placed as a whole
        if number % PARTS_PER_TURN or not state.is_backlog_overdue:
            return
    if state.listing.value.instances:
        cloud_sync.carry_on(state)
    elif state.planning.value.commit:
        plan_commit.carry_on(state)
    else:
        matching.carry_on(state)
