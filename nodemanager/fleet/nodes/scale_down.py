"""Decides which nodes drain and which stop. A node with a request on it is never stopped here."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from nodemanager.fleet.budgets import affording
from nodemanager.fleet.disks import assignments
from nodemanager.fleet.nodes import lifecycle, self_stop
from nodemanager.fleet.nodes.capacity import health_unknown
from nodemanager.fleet.nodes.unknown_work import unheard_until
from nodemanager.fleet.provisioning import warm_targets
from nodemanager.fleet.roles import claims
from nodemanager.fleet.roles.usage import nodes_within
from nodemanager.fleet.roles.victims import is_idle
from nodemanager.fleet.schedulers.members import has_left, may_have_joined
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due, Topic
from nodemanager.model.copying import replace
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.quantities import format_seconds
from nodemanager.model.roles import lineage
from nodemanager.planning.usage import FLEET, NOTHING, Usage, cap_passed, charge, limit_passed

# The longest that a failed node waits for its console to be saved.
LOG_SECONDS = 60.0


def drain_outdated(state: State, due: Due) -> None:
    """Drain the nodes that have drifted from their size's recipe."""
    for node in state.nodes_named(due.nodes):
        recipe = state.setup.recipes.get(node.shape.size)
        if node.accepts_work and node.in_service and node.recipe != recipe:
            what = "has changed since it was launched" if recipe else "is no longer in the config"
            lifecycle.drain(state, node, f"size {node.shape.size} {what}")


def drain_above_caps(state: State, due: Due) -> None:
    if Topic.CAPS not in due.topics:
        return
    for size in state.setup.sizes:
        if size.max_nodes is not None and state.index.nodes_of_size.count(size.id) > size.max_nodes:
            for node in _busiest_first(state, state.index.nodes_of_size[size.id])[size.max_nodes :]:
                _drain_for_cap(state, node, f"size {size.id} is above its max_nodes = {size.max_nodes}")
    for quota in sorted(state.index.roles.above_limit(), key=lambda quota: -len(quota.role)):
        if limit_passed(state.index.usage_of.get(quota.role, NOTHING), quota.limit):
            nodes = [node.id for node in nodes_within(state, quota.role)]
            _drain_excess(
                state, nodes, partial(limit_passed, limit=quota.limit), f"role {quota.role} is above its limit"
            )
    if cap_passed(state.index.usage, state.policy.caps):
        _drain_excess(
            state, list(state.nodes), partial(cap_passed, caps=state.policy.caps), "the fleet is above the cap"
        )


def resume_within_caps(state: State, due: Due) -> None:
    """Put the nodes that were drained for a cap or a limit back in service, busiest first, as far as they now fit."""
    if Topic.CAPS not in due.topics or state.metadata.value.paused:
        return
    draining = state.nodes_named(state.index.nodes_in[NodeState.DRAINING])
    candidates = [node for node in draining if node.above_cap and _could_serve(state, node)]
    if not candidates:
        return
    usage: dict[str, Usage] = {}
    of_size: Counter[str] = Counter()
    for node in state.nodes.values():
        if node.accepts_work or node.held:
            charge(usage, node.role, node.shape)
            of_size[node.shape.size] += 1
    for node in sorted(candidates, key=lambda node: -state.index.requests_by_node.count(node.id)):
        if _fits(state, node, usage, of_size[node.shape.size]):
            charge(usage, node.role, node.shape)
            of_size[node.shape.size] += 1
            lifecycle.resume(state, node, "It fits under the caps again.")
            state.record("node.resumed", f"{node.id} is back in service, as it fits under the caps again.", node)


def _could_serve(state: State, node: Node) -> bool:
    is_current = node.recipe == state.setup.recipes.get(node.shape.size)
    return is_current and not node.held and node.failed_at is None and assignments.given_up_by(state, node) is None


def _fits(state: State, node: Node, usage: dict[str, Usage], like_nodes: int) -> bool:
    max_nodes = state.setup.sizes_by_id[node.shape.size].max_nodes
    quotas = filter(None, map(state.quotas.get, lineage(node.role)))
    return not (
        (max_nodes is not None and like_nodes >= max_nodes)
        or cap_passed(usage.get(FLEET, NOTHING).plus(node.shape), state.policy.caps)
        or any(limit_passed(usage.get(quota.role, NOTHING).plus(node.shape), quota.limit) for quota in quotas)
    )


def _drain_for_cap(state: State, node: Node, because: str) -> None:
    state.save_node(replace(lifecycle.drain(state, node, because), above_cap=True))


def _drain_excess(state: State, node_ids: list[str], passed: Callable[[Usage], str | None], because: str) -> None:
    """Keep the busiest of these nodes as far as they fit under the ceiling, and drain the rest."""
    kept = Usage()
    for node in _busiest_first(state, node_ids):
        if ceiling := passed(kept.plus(node.shape)):
            _drain_for_cap(state, node, f"{because} {ceiling}")
        else:
            kept = kept.plus(node.shape)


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


def _busiest_first(state: State, node_ids: list[str]) -> list[Node]:
    nodes = [node for node in state.nodes_named(node_ids) if node.accepts_work and node.in_service]
    return sorted(nodes, key=lambda node: -state.index.requests_by_node.count(node.id))
