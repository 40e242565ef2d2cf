"""Why each of a scheduler's jobs waits, in words for its user, from the requests that stand for it."""

from collections.abc import Callable, Iterable, Sequence

from nodemanager.fleet.schedulers.members import is_first_copy, job_id_of
from nodemanager.fleet.views.read_model import NodeView
from nodemanager.model.nodes import NodeState
from nodemanager.model.requests import Request

FindNode = Callable[[str], NodeView | None]


def reasons_by_job(mirrored: Iterable[Request], find_node: FindNode) -> dict[str, str]:
    """Say what holds up each job, or the next task of each array. The first in the queue come first."""
    parts: dict[str, list[Request]] = {}
    for request in sorted(mirrored, key=lambda request: request.serial):
        if is_first_copy(request.id):
            parts.setdefault(job_id_of(request.id), []).append(request)
    return {job: reason for job, requests in parts.items() if (reason := _reason(requests, find_node))}


def _reason(parts: Sequence[Request], find_node: FindNode) -> str | None:
    """Speak of the part that is furthest from having its node."""
    if unplaced := next((part for part in parts if part.node is None), None):
        return unplaced.needs.unservable or unplaced.reason
    nodes = [view.node for part in parts if (view := find_node(part.node or ""))]
    node = min(nodes, key=lambda node: (node.has_served, node.state is NodeState.READY), default=None)
    if node is None:
        return None
    if node.has_served:
        return f"There is room for it on {node.member}."
    stage = "has booted and is joining" if node.state is NodeState.READY else "is booting"
    failures = max(part.failed_boots for part in parts)
    return f"Its node {stage} ({node.shape.instance_type})." + (
        f" Failed boots so far: {failures}." if failures else ""
    )
