"""Makes placed requests ready once their node is, or sends them back to the queue."""

import math
from posixpath import join

from nodemanager.fleet.backoff import backoff
from nodemanager.fleet.disks import mounts
from nodemanager.fleet.growth.reach import can_grow
from nodemanager.fleet.nodes import lifecycle
from nodemanager.fleet.nodes.capacity import health_unknown, last_heartbeat, scratch_free_now
from nodemanager.fleet.requests import leases
from nodemanager.fleet.requests.binding import end_request, wait_again
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.transitions import RequestTransition, move_request
from nodemanager.fleet.state.workqueue import Due
from nodemanager.model.copying import replace
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.quantities import format_seconds
from nodemanager.model.reports import REQUESTS_FOLDER
from nodemanager.model.requests import EndCause, Request, RequestState

# How long a ready node may take to clear old files and make a directory: about what a new node would take.
PREPARE_SECONDS = 120.0
PUBLIC_ADDRESS_SECONDS = 60.0


def make_ready(state: State, due: Due) -> None:
    for node in state.nodes_named(due.nodes):
        if node.ready_at is None or node.member:
            continue
        for request in state.requests_on(node):
            if request.state is not RequestState.PLACED:
                continue
            if request.needs.runs_command and not node.can_run_commands:
                _cannot_run(state, request, node)
            else:
                _advance(state, request, state.nodes[node.id])


def _advance(state: State, request: Request, node: Node) -> None:
    """Make a placed request ready, leave it to wait for its node, or send it back to the queue."""
    has_space = request.needs.scratch_bytes <= scratch_free_now(state, node)
    has_directory = not node.confirms_directories or request.directory in last_heartbeat(state, node).directories
    since = max(request.placed_at or 0, node.ready_at or 0, state.cloud_sync.value.watching_since)
    if impairment := state.impairments.get(node.id):
        _requeue(state, request, node, f"{node.id} takes no new work: {impairment.reason}")
    elif error := leases.report_on(state, request).error:
        _give_up_on(state, request, node, f"{node.id} could not set up a request: {error.rstrip('.')}")
    elif health_unknown(state, node) or _has_stale_leases(state, node):
        pass  # a report or its silence will bring the node up again
    elif because := _why_unfit(state, request, node):
        _requeue(state, request, node, because)
    elif mounts.missing(state, node, request.needs.disks):
        pass  # so will the mount, or its failure
    elif not _has_addresses(state, node):
        pass  # and so will the listing that has them
    elif has_directory and has_space:
        _begin(state, request, node)
    elif not has_space and not node.leftovers:
        _requeue(state, request, node, f"{node.id} has less scratch free than it needs")
    elif since + PREPARE_SECONDS > state.now:
        state.workqueue.wake_node(node.id, since + PREPARE_SECONDS)
    else:
        waited = format_seconds(PREPARE_SECONDS)
        _give_up_on(state, request, node, f"{node.id} did not get the scratch ready within {waited}")


def _cannot_run(state: State, request: Request, node: Node) -> None:
    """End a request whose new node turns out to be unable to run commands, as the next would have the same image."""
    because = f"{node.id} can't run commands: {node.limitation or 'it has no agent that can'}"
    end_request(state, request, EndCause.UNSERVABLE, because.rstrip("."))


def _why_unfit(state: State, request: Request, node: Node) -> str | None:
    """Say what the node has turned out to lack, of what was expected of it when the request was placed."""
    if request.needs.most_scratch_bytes > request.needs.scratch_bytes and not can_grow(node):
        return f"{node.id} has no agent that can grow its scratch"
    if not node.outlasts(state.now + (request.time_limit or math.inf)):
        return f"{node.id} can't be reached, and would stop itself before the time limit"
    return None


def _has_stale_leases(state: State, node: Node) -> bool:
    """True if the node's leases have been running down while the daemon slept. Its next report renews them."""
    heard_at = last_heartbeat(state, node).heard_at
    return node.orphan_timeout is not None and heard_at < state.cloud_sync.value.watching_since


def _give_up_on(state: State, request: Request, node: Node, because: str) -> None:
    if node.state is NodeState.READY:
        lifecycle.drain(state, node, because)
    _requeue(state, request, node, because)


def _has_addresses(state: State, node: Node) -> bool:
    """True once the node's addresses are known.

    A launch's reply has no public address. Where the subnet decides whether there is one, the wait for it is limited.
    """
    public_ip, deadline = state.setup.settings.cloud.public_ip, (node.ready_at or 0) + PUBLIC_ADDRESS_SECONDS
    if node.address is None:
        return False
    if node.seen_running or node.public_address or public_ip is False:
        return True
    if deadline > state.now:
        state.workqueue.wake_node(node.id, deadline)
    return public_ip is None and deadline <= state.now


def _requeue(state: State, request: Request, node: Node, because: str) -> None:
    """Send the request back to the queue.

    If the node has never served, its size backs off as after a failed boot, which is as costly to repeat.
    """
    if not node.has_served and (launch := state.launches.get(node.launch or "")):
        backoff.size_failed(state, launch, f"booted but could not serve ({because})")
    wait_again(state, request, because)


def _begin(state: State, request: Request, node: Node) -> None:
    if not node.has_served:
        state.save_node(replace(node, has_served=True))
        backoff.node_succeeded(state, node)
    path = join(node.mount_point, REQUESTS_FOLDER, request.directory) if request.directory else node.mount_point
    paths = tuple((name, state.disks[name].spec.path) for name in sorted({*node.shape.disks, *request.needs.disks}))
    user = leases.user_of(node, request)
    ready = replace(request, scratch_path=path, ready_at=state.now, disk_paths=paths, user=user)
    ready = move_request(state, ready, RequestTransition.BEGIN)
    no_user = " Its node can make no users, so its ssh_key is not used." if request.job.ssh_key and not user else ""
    state.record("request.ready", f"Request {request.id} is ready on {node.id}, in {path}.{no_user}", ready)
