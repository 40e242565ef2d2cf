"""Bugs in requests, their leases and their clients."""

from nodemanager.fleet.requests import admission, clients, leases
from tests.chaos.planted_bugs.bug import Bug

BUGS = [
    Bug(
        "a lease counts down from the limit that the request began with",
        leases._lease,
        right="request.expires_at - state.now",
        wrong="request.ready_at + request.job.time_limit - state.now",
        finding="stopped itself under",
        seed=36,
        phase="absence",
    ),
    Bug(
        "a lease with no limit is sent as one that has run out",
        leases._lease,
        right="left = time_limit if",
        wrong="left = (time_limit or 0) if",
        finding="stopped itself under",
        seed=26,
        phase="absence",
    ),
    Bug(
        "a lease that has a limit is sent with no end",
        leases._lease,
        right="time_limit, left, *login,",
        wrong="time_limit, None, *login,",
        finding="bills on, though the daemon is gone",
        seed=10,
        phase="absence",
    ),
    Bug(
        "a running command is taken for an abandoned one",
        clients._had_not_begun_by,
        right="heartbeat.heard_at >= time and ",
        wrong="",
        finding="its command running or its results unfetched",
        seed=55,
        phase="exec",
    ),
    Bug(
        "results are not kept",
        clients.end_abandoned,
        right=" or command.holds_results",
        wrong="",
        finding="its command running or its results unfetched",
        seed=47,
        phase="exec",
    ),
    Bug(
        "a client's silence is never noticed",
        clients.end_abandoned,
        right="gone_at > state.now",
        wrong="gone_at > state.now or command.state is CommandState.PENDING and (gone_at := state.now + 1e6)",
        finding="was abandoned, and has not ended",
        seed=9,
        phase="exec",
    ),
    Bug(
        "any ended request gives up its id",
        admission._gives_way,
        right="is_named and ",
        wrong="",
        finding="a repeated submit made",
        seed=31,
        phase="exec",
    ),
]
