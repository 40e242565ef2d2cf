"""What the scheduler has said of its nodes. A node of which it has said nothing counts as busy."""

from nodemanager.fleet.state.state import State
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.scheduler import Member

# A node that the daemon did not itself remove may yet turn up, so its absence is believed only after this long.
ABSENCE_SECONDS = 60.0


def request_name(state: State, job_id: str) -> str:
    """Name a job as a request. The requests for its copies and its nodes add `#COPY` and `:NODE`."""
    return f"{state.setup.settings.scheduler.name}/{job_id}"


def job_id_of(request_id: str) -> str:
    """Return the id of the job that a mirrored request stands for."""
    return request_id.partition("/")[2].partition("#")[0].partition(":")[0]


def is_first_copy(request_id: str) -> bool:
    return "#" not in request_id


def gang_of(request_id: str) -> str | None:
    """Return a name that the requests for all the nodes of one job share, or None if the job needs only one."""
    return request_id.rpartition(":")[0] or None


def may_have_joined(node: Node) -> bool:
    return node.member is not None and node.ready_at is not None


def member_of(state: State, node: Node) -> Member | None:
    status = state.member_statuses.get(node.id)
    return status.member if status else None


def runs_scheduler_jobs(state: State, node: Node) -> bool:
    if not may_have_joined(node):
        return False
    status = state.member_statuses.get(node.id)
    return status is None or (status.member is not None and status.member.busy)


def is_schedulable(state: State, node: Node) -> bool:
    """True if the scheduler can place jobs on this node, or the node has yet to join."""
    member = member_of(state, node)
    return not node.has_served or (member is not None and not (member.drained or member.fault))


def has_left(state: State, node: Node) -> bool:
    """True once the node is seen to have left the scheduler. Only then can no job land on it, so it may be stopped."""
    status, seen_at = state.member_statuses.get(node.id), state.scheduler_sync.value.seen_at
    if status is None or status.member or seen_at is None or node.state is not NodeState.DRAINING:
        return False
    return status.removal_ordered or (status.leaving and seen_at >= status.since + ABSENCE_SECONDS)


def name_to_join_as(state: State, node: Node) -> str | None:
    sync_status = state.scheduler_sync.value
    # Only a look at the queue since its launch can tell whether it must wait for a cheaper node.
    must_wait = node.id in state.join_waits or not (sync_status.error or (sync_status.seen_at or 0) > node.created_at)
    is_due = node.state is NodeState.READY and not (node.has_served or node.held or must_wait)
    return node.member if is_due else None


def has_lasted(state: State, since: float) -> bool:
    """True once start_timeout has passed, within which the scheduler should have done whatever it is going to."""
    return state.now >= since + state.setup.settings.scheduler.start_timeout
