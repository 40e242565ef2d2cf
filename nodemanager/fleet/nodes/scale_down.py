"""Decides which nodes drain and which stop. A node with a request on it is never stopped here."""

from nodemanager.fleet.budgets import affording
from nodemanager.fleet.disks import assignments
from nodemanager.fleet.nodes import lifecycle, self_stop
from nodemanager.fleet.nodes.capacity import health_unknown
from nodemanager.fleet.nodes.unknown_work import unheard_until
from nodemanager.fleet.provisioning import warm_targets
from nodemanager.fleet.roles import claims
from nodemanager.fleet.roles.victims import is_idle
from nodemanager.fleet.schedulers.members import has_left, may_have_joined
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due
from nodemanager.model.copying import replace
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.quantities import format_seconds

# The longest that a failed node waits for its console to be saved.
LOG_SECONDS = 60.0


def drain_outdated(state: State, due: Due) -> None:
    """Drain the nodes that have drifted from their size's recipe."""
    for node in state.nodes_named(due.nodes):
        if node.accepts_work and node.in_service and state.setup.has_drifted(node):
            is_known = node.shape.size in state.setup.sizes_by_id
            what = "has changed since it was launched" if is_known else "is no longer in the config"
            lifecycle.drain(state, node, f"size {node.shape.size} {what}")


def stop_unneeded(state: State, due: Due) -> None:
    for node in state.nodes_named(due.nodes):
        if not node.in_service:
            continue
        node = _note_idleness(state, node)
        if node.idle_since is None or node.held or not state.cloud_sync.value.has_listed:
            continue
        # A request that waits may yet take it, or it may have work that a state from a backup doesn't know.
        if node.id in state.unmatched_rooms or (node.confirms_directories and health_unknown(state, node)):
            continue
        if until := _in_doubt_until(state, node):
            state.workqueue.wake_node(node.id, until)
        elif verdict := _when_to_stop(state, node, node.idle_since):
            at, because = verdict
            if at > state.now:
                state.workqueue.wake_node(node.id, at)
            elif (not may_have_joined(node) or has_left(state, node)) and not assignments.delay_stop(state, node):
                lifecycle.stop(state, node, because)
            elif node.state is not NodeState.DRAINING:
                lifecycle.drain(state, node, because)


def _in_doubt_until(state: State, node: Node) -> float | None:
    """Return when to look again at a node that may have stopped itself, or that was booting when a backup was made."""
    if self_stop.may_be_gone(state, node):
        return state.now + state.policy.poll_time
    return unheard_until(state, node) if node.awaits_first_report and not node.vouched_for else None


def _when_to_stop(state: State, node: Node, idle_since: float) -> tuple[float, str] | None:
    """Return when and why an idle node should stop, or None if it is kept warm."""
    policy = state.policy
    if state.metadata.value.paused:
        return state.now, "an operator took the fleet down"
    if node.failed_at is not None:
        log_wait = 0 if node.id in state.logs else LOG_SECONDS
        return node.failed_at + max(policy.keep_failed, log_wait), "it failed to boot"
    if node.state is NodeState.DRAINING:
        return state.now, "it has drained"
    if because := _why_of_no_use(state, node):
        return state.now, because
    is_spare = warm_targets.is_spare(state, node)
    if is_spare and (job := state.kept_for.get(node.id)):
        if not claims.is_room_coming(state, job):
            is_own = job.needs.role == node.role
            return state.now, f"request {job.id} needs its room" if is_own else "another role needs its room"
        state.workqueue.wake_node(node.id, state.now + policy.poll_time)  # that room may yet go to another
    if is_spare and may_have_joined(node) and not node.has_served:
        return None  # it joins or fails within start_timeout, and to stop it sooner would hide a failure
    if is_spare:
        return idle_since + policy.idle_timeout, f"it has been idle for {format_seconds(policy.idle_timeout)}"
    if impairment := state.impairments.get(node.id):
        # One that is kept warm is worth replacing, but not over a short break in the network.
        return max(idle_since, impairment.since) + policy.boot_timeout, impairment.reason
    # It is kept warm, which may stop being so without any change to the node itself.
    state.workqueue.wake_node(node.id, max(idle_since + policy.idle_timeout, state.now + policy.poll_time))
    return None


def _why_of_no_use(state: State, node: Node) -> str | None:
    """Say why an idle node can be given no more work."""
    if not node.checks_in:
        return "its requests have ended, and it can't be reached to be given others"
    return affording.why_nothing_is_left(state, node.role)


def _note_idleness(state: State, node: Node) -> Node:
    busy = not is_idle(state, node)
    if busy == (node.idle_since is None):
        return node
    return state.save_node(replace(node, idle_since=None if busy else state.now))
