"""Keeps new work off a ready node that is silent, ill, full or about to be reclaimed."""

from dataclasses import replace

from nodemanager.fleet.backoff import backoff
from nodemanager.fleet.nodes import lifecycle
from nodemanager.fleet.nodes.capacity import last_heartbeat, silence_seconds
from nodemanager.fleet.requests.binding import wait_again
from nodemanager.fleet.state.rows import Impairment
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due
from nodemanager.model.nodes import Node
from nodemanager.model.quantities import GIB, format_bytes, format_seconds
from nodemanager.model.requests import RequestState


def watch_health(state: State, due: Due) -> None:
    for node in state.nodes_named(due.nodes):
        if not (node.in_service and node.checks_in) or node.ready_at is None:
            continue
        impairment, known = _impairment(state, node), state.impairments.get(node.id)
        if impairment and not known:
            state.record("node.troubled", f"{node.id} takes no new work because {impairment}.", node, warning=True)
        if impairment and not (known and known.reason == impairment):
            state.impairments.put(node.id, Impairment(impairment, known.since if known else state.now))
        elif known and not impairment:
            state.record("node.recovered", f"{node.id} is well again.", node)
            state.impairments.drop(node.id)


def interrupt(state: State, node: Node) -> Node:
    """Drain a node that has seen a spot interruption notice, and warn its requests."""
    cause = "the cloud is about to reclaim its spot instance"
    for request in reversed(state.requests_on(node)):
        if request.state is RequestState.PLACED:
            wait_again(state, request, f"{node.id} is about to be reclaimed")
        else:
            message = f"Request {request.id} will lose {node.id} and its scratch in about 2 minutes, as {cause}."
            state.record("request.interrupted", message, request, warning=True)
    if launch := state.launches.get(node.launch or ""):
        backoff.spot_reclaimed(state, launch)
    return lifecycle.drain(state, replace(state.nodes[node.id], interrupted=True), cause)


def _impairment(state: State, node: Node) -> str | None:
    heartbeat = last_heartbeat(state, node)
    timeout = silence_seconds(state, heartbeat.interval)
    silent_at = max(heartbeat.heard_at, state.cloud_sync.value.watching_since) + timeout
    if silent_at <= state.now:
        failure = state.tunnel_failures.get(node.id)
        return f"it has been silent for over {format_seconds(timeout)}{f' (SSH: {failure.reason})' if failure else ''}"
    state.workqueue.wake_node(node.id, silent_at)
    if heartbeat.complaint:
        return f"it reports: {heartbeat.complaint}"
    least = min(GIB, node.shape.scratch_bytes // 100)
    if heartbeat.free_bytes < least and not node.leftovers:
        return f"its scratch is full, with under {format_bytes(least)} free"
    return None
