"""Bugs in the life of a node, from its first report to its end."""

from nodemanager.fleet.nodes import capacity, cloud_sync, readiness, self_stop, termination
from tests.chaos.planted_bugs.bug import Bug

BUGS = [
    Bug(
        "one listing is believed",
        cloud_sync._note_missing,
        right="state.workqueue.touch_node(node.id)",
        wrong="vanish(state, node)",
        finding="was ended while it ran|doesn't count it",
        seed=0,
    ),
    Bug(
        "room on a node ignores scratch that is only placed",
        capacity.room_on,
        right=") - placed",
        wrong=")",
        finding="room is held twice",
        seed=0,
    ),
    Bug(
        "the first report's memory is not checked",
        readiness._shortcoming,
        right="report.ram_bytes is not None and",
        wrong="False and",
        finding="lacks the ram_bytes promised",
        seed=80,
    ),
    Bug(
        "a failed terminate is not tried again",
        termination.failed,
        right="node.id, delay,",
        wrong="node.id, 10**9,",
        finding="long after the faults stopped",
        seed=69,
    ),
    Bug(
        "a node that never checks in waits for ever",
        self_stop.first_contact_seconds,
        right="if None in limits:",
        wrong="if True:",
        finding="bills on, though the daemon is gone",
        seed=35,
        phase="absence",
    ),
]
