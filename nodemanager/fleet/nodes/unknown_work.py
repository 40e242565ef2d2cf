"""Detects work on a node that this state doesn't know of, because the state was lost or came from a backup."""

from dataclasses import replace

from nodemanager.fleet.nodes.capacity import check_in_interval, silence_seconds
from nodemanager.fleet.provisioning.manifest import NO_RECIPE
from nodemanager.fleet.requests.binding import is_directory_name
from nodemanager.fleet.state.state import State
from nodemanager.model.nodes import Node
from nodemanager.model.quantities import counted, format_seconds
from nodemanager.model.reports import Report


def note_directories(state: State, node: Node, report: Report) -> Node:
    """Record the request directories that the node lists and that this state did not ask for."""
    is_first = node.launch is None or node.id not in state.heartbeats
    if report.directories is None or not (is_first or node.unknown_directories):
        return node
    # Later reports of a known node add none, so that a job can't keep its node alive by forging one.
    names = unaccounted_for(state, node, report.directories) if is_first and not node.vouched_for else set()
    before = set(node.unknown_directories)
    names |= before & report.directories if report.ok else before  # with scratch unmounted, it lists nothing
    if names == before:
        return node
    return state.save_node(replace(node, unknown_directories=tuple(sorted(names))))


def unheard_until(state: State, node: Node) -> float | None:
    """When to stop waiting for the first report of a node that ran unwatched. None if there is nothing to wait for."""
    sync_status = state.cloud_sync.value
    if node.id in state.heartbeats or not node.checks_in or node.failed_at is not None:
        return None
    if node.launch is not None and node.created_at >= sync_status.started_at:
        return None
    patience = silence_seconds(state, check_in_interval(state))
    until = max(sync_status.watching_since, node.created_at) + patience
    return until if until > state.now else None


def sign_of_work(state: State, node: Node) -> str | None:
    """Why a job that this state doesn't know may be on the node, as a clause that can follow "because"."""
    if names := node.unknown_directories:
        more = f" and {counted(len(names) - 1, 'other')}" if names[1:] else ""
        return f"it reports the directory {names[0]}{more}, of work that this state doesn't know"
    if node.launch is None and node.recipe == NO_RECIPE and state.setup.settings.pools:
        return f"it may be running {state.setup.scheduler_name}'s jobs, which its reports don't list"
    return None


def why_too_soon(state: State, node: Node) -> str | None:
    """Why it is too soon to tell whether the node has such a job, as a clause that can follow "because"."""
    if (until := unheard_until(state, node)) is None:
        return None
    wait = format_seconds(max(round(until - state.now), 1))
    return f"it has not yet had time to report whether a job is on it, which takes at most {wait} more"


def accept_loss(state: State, node: Node) -> Node:
    """Return the node, unsaved, as it is once an operator has given up any unknown work on it."""
    heartbeat = state.heartbeats.get(node.id)
    excused = {*node.unknown_directories, *(heartbeat.directories if heartbeat else node.excused)}
    return replace(node, vouched_for=heartbeat is None, excused=tuple(sorted(excused)), unknown_directories=())


def unaccounted_for(state: State, node: Node, directories: frozenset[str]) -> set[str]:
    """Those of the directories that are a request's, and that this state neither had the node make nor has excused."""
    known = {row.directory for row in state.requests_on(node)} | {row.directory for row in node.leftovers}
    if node.ready_at is None:
        known.clear()  # it has been told to make none
    return {name for name in directories if is_directory_name(name) and name not in known} - set(node.excused)
