"""Notices a pending job that has nodes and does not start."""

from nodemanager.fleet.backoff import job_backoff
from nodemanager.fleet.state.rows import Stall, StallKind
from nodemanager.fleet.state.state import State
from nodemanager.model.nodes import Node
from nodemanager.model.quantities import format_seconds
from nodemanager.model.scheduler import PendingJob


def watch_for_stall(state: State, wanted: PendingJob, gangs: list[list[str]]) -> str | None:
    """Back off from a job that keeps its nodes waiting too long, as they bill meanwhile, and return the reason."""
    name, timeout = state.setup.scheduler_name, state.setup.settings.scheduler.start_timeout
    nodes = [[_node_of(state, request_id) for request_id in gang] for gang in gangs]
    if any(all(node and node.has_served for node in gang) for gang in nodes):
        back_off = job_backoff.stalled
        stall = Stall(StallKind.NOT_STARTED, wanted.copies, timeout)
        cause = f"{name} did not start job {wanted.id} within {format_seconds(timeout)} of there being room for it"
    elif any(any(gang) and not all(gang) for gang in nodes):
        back_off, timeout = job_backoff.incomplete, timeout + state.policy.boot_timeout
        stall = Stall(StallKind.INCOMPLETE, wanted.copies, timeout, wanted.nodes)
        cause = f"job {wanted.id} could not be given all {wanted.nodes} of its nodes within {format_seconds(timeout)}"
    else:
        state.stalls.drop(wanted.id)
        return None
    known, since = state.stalls.get(wanted.id) or (None, state.now)
    if known != stall:  # an array whose tasks are starting has not stalled
        state.stalls.put(wanted.id, (stall, state.now))
    elif state.now >= since + timeout:
        state.stalls.drop(wanted.id)
        back_off(state, wanted, cause)
    return job_backoff.obstacle(state, wanted.id)


def _node_of(state: State, request_id: str) -> Node | None:
    request = state.requests.get(request_id)
    return state.nodes.get(request.node or "") if request else None
