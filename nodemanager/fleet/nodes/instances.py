"""Matches an instance that the cloud has shown, in a reply or a listing, to a node."""

from nodemanager.fleet.backoff import backoff
from nodemanager.fleet.cost import charges
from nodemanager.fleet.nodes import lifecycle, self_stop
from nodemanager.fleet.nodes.readiness import boot_timeout_of
from nodemanager.fleet.provisioning.manifest import read_manifest
from nodemanager.fleet.requests.binding import evict, wait_again
from nodemanager.fleet.state.rows import Launch
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.transitions import NodeTransition, move_node
from nodemanager.fleet.state.workqueue import Topic
from nodemanager.model.cloud import (
    LAUNCH_TAG,
    MANIFEST_TAG,
    OWNER_TAG,
    ROLE_TAG,
    SIZE_TAG,
    Instance,
    InstanceState,
)
from nodemanager.model.copying import replace
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.owners import has_other_owner
from nodemanager.model.requests import EndCause, RequestState
from nodemanager.model.roles import DEFAULT_ROLE
from nodemanager.model.scratch import shape_of
from nodemanager.model.sizes import Shape

UNKNOWN_REASON = "It has this cluster's tag but was not launched from this state, so it is left alone."
OTHER_OWNER_REASON = "It has another owner's tag and has not reported to this daemon, so it is left alone."

_ALIVE = (InstanceState.PENDING, InstanceState.RUNNING)
_ENDED = (InstanceState.SHUTTING_DOWN, InstanceState.TERMINATED)


def observe(state: State, instance: Instance, launch: Launch | None = None) -> None:
    """Update the state from one instance.

    `launch` is given where the instance came in the reply to it, and is otherwise read from the tags.
    """
    node = state.node_of(instance.id) or _register(state, instance, launch or _launch_of(state, instance))
    if node is None:
        return
    state.missing_since.drop(node.id)
    if _owner_is_unread(node):
        node = state.save_node(_with_owner(state, node, instance))
    if instance.state in _ENDED and charges.is_open(state, node):
        node = charges.note_end(state, node, instance)
    if node.state is NodeState.GONE:
        if node.vanished and instance.state in (*_ALIVE, InstanceState.STOPPED):
            _revive(state, node)
    elif instance.state in _ALIVE:
        _note_addresses(state, node, instance)
    else:
        _note_ending(state, node, instance)


def is_news(state: State, instance: Instance) -> bool:
    """False if `observe` would certainly change nothing. This is far quicker, and most of a listing is unchanged."""
    node = state.nodes.get(state.index.node_of_instance.get(instance.id, ""))
    return (
        node is None
        or instance.state not in _ALIVE
        or node.vanished
        or not node.seen_running
        or _owner_is_unread(node)
        or instance.address != node.address
        or instance.public_address != node.public_address
        or instance.zone != node.zone
        or len(node.volume_ids) < len(node.shape.copies)
        or state.missing_since.get(node.id) is not None
    )


def empty_slots(state: State, launch: Launch) -> list[Node]:
    """Return the launch's nodes that have no instance yet."""
    return state.nodes_named(state.index.slots_of_launch[launch.id])


def vanish(state: State, node: Node) -> None:
    """Mark a node as gone because the cloud no longer knows its instance."""
    if node.in_service:
        node = _lose(state, node, self_stop.cause_of_end(state, node, None) or "the cloud no longer knows its instance")
    _mark_gone(state, replace(node, vanished=True))


def _launch_of(state: State, instance: Instance) -> Launch | None:
    ours = instance.tags.get(OWNER_TAG) == state.metadata.value.owner
    return state.launches.get(instance.tags.get(LAUNCH_TAG, "")) if ours else None


def _register(state: State, instance: Instance, launch: Launch | None) -> Node | None:
    """Give a new instance to a node of its launch, or else record it as an unknown node."""
    if launch and launch.id in state.index.slots_of_launch:
        slot = state.nodes[state.index.slots_of_launch.first(launch.id)]
        return _fill(state, charges.with_start(state, slot, instance, launch.unsure_at is not None), instance)
    if instance.state in _ENDED:
        return None
    manifest = read_manifest(instance.tags.get(MANIFEST_TAG, ""))
    node = Node(
        id=f"node-{state.next_number('node')}",
        shape=launch.shape if launch else _likely_shape(state, instance, manifest.scratch_bytes if manifest else 0),
        state=NodeState.READY,
        reason=UNKNOWN_REASON,
        created_at=state.now,
        launched_at=state.now,
        role=instance.tags.get(ROLE_TAG, DEFAULT_ROLE),
        launch=launch.id if launch else None,
        recipe=manifest.recipe if manifest else "",
        report_digest=manifest.report_digest if manifest else None,
        image_id=instance.image_id,
        instance_id=instance.id,
        held=True,
        via_ssh=state.setup.settings.api.node_url is None,
    )
    node = move_node(state, node, NodeTransition.DISCOVER)
    if launch:  # never ready, so no job can be on it
        return lifecycle.stop(state, node, f"{instance.id} appeared after {launch.id} had been settled without it")
    node = _with_owner(state, node, instance)
    state.record("node.unknown", f"Found {instance.id}, now {node.id}. {node.reason}", node, warning=True)
    return state.save_node(node)


def _owner_is_unread(node: Node) -> bool:
    return node.launch is None and node.other_owner is None


def _with_owner(state: State, node: Node, instance: Instance) -> Node:
    if not has_other_owner(instance.tags, state.metadata.value.owner):
        return replace(node, other_owner=False)
    return replace(node, other_owner=True, reason=OTHER_OWNER_REASON if node.held else node.reason)


def _fill(state: State, slot: Node, instance: Instance) -> Node:
    state.record("node.booting", f"{slot.id} is booting as {instance.id}.", slot)
    state.workqueue.touch(Topic.CAPS)
    deadline = state.now + boot_timeout_of(state, slot)
    node = replace(slot, instance_id=instance.id, launched_at=state.now, boot_deadline=deadline)
    return move_node(state, node, NodeTransition.START)


def _likely_shape(state: State, instance: Instance, scratch_bytes: int) -> Shape:
    """Guess the shape that an unknown node counts as against the caps.

    If no size has its type, the most expensive size is assumed.
    """
    sizes, name = state.setup.sizes, instance.tags.get(SIZE_TAG, "")
    same_type = [size for size in sizes if size.instance_type.name == instance.instance_type]
    candidates = [size for size in same_type if size.id == name] or same_type or sizes
    shapes = (shape_of(size, min(scratch_bytes, size.most_scratch_bytes)) for size in candidates)
    shape = max(shapes, key=lambda shape: shape.price)
    return replace(shape, size=name or "unknown", instance_type=instance.instance_type)


def _note_addresses(state: State, node: Node, instance: Instance) -> None:
    address, public = instance.address or node.address, instance.public_address or node.public_address
    zone = instance.zone or node.zone
    devices = {copy.device for copy in node.shape.copies}
    volume_ids = tuple(pair for pair in instance.volume_ids if pair[0] in devices) or node.volume_ids
    running = node.seen_running or instance.state is InstanceState.RUNNING
    seen = replace(node, address=address, public_address=public, zone=zone, volume_ids=volume_ids, seen_running=running)
    if seen != node:
        state.save_node(seen)


def _note_ending(state: State, node: Node, instance: Instance) -> None:
    if node.in_service:
        cause = "the cloud reclaimed its spot instance" if instance.reclaimed else f"its instance is {instance.state}"
        if instance.state_reason:
            cause += f" ({instance.state_reason})"
        cause = self_stop.cause_of_end(state, node, instance.state_reason) or cause
        has_data = any(request.state is RequestState.READY for request in state.requests_on(node))
        if (node.held or has_data) and instance.state not in _ENDED:
            _note_paused(state, node, cause)
            return
        node = _lose(state, replace(node, state_reason=instance.state_reason), cause, instance.reclaimed)
    if instance.state is InstanceState.TERMINATED:
        _mark_gone(state, node)


def _note_paused(state: State, node: Node, cause: str) -> None:
    """Drain a node whose instance was stopped, but keep it.

    Whoever stopped the instance may start it again, and the jobs' files are still on its volumes.
    """
    if node.state is not NodeState.DRAINING:
        message = f"{node.id} can't run jobs, as {cause}; its volumes are kept, and bill, until its requests end."
        state.record("node.paused", message, node, warning=True)
        lifecycle.drain(state, node, cause)
    for request in state.requests_on(node):
        if request.state is RequestState.PLACED:
            wait_again(state, request, f"{node.id} can't run jobs: {cause}")


def _lose(state: State, node: Node, cause: str, reclaimed: bool = False) -> Node:
    node = state.save_node(node)
    if reclaimed and (launch := state.launches.get(node.launch or "")):
        backoff.spot_reclaimed(state, launch)
    if node.awaits_first_report and not (reclaimed or self_stop.stopped_itself(node, node.state_reason)):
        node = lifecycle.fail_boot(state, node, cause)
    elif node.failed_at is None:
        state.record("node.lost", f"{node.id} was lost: {cause}.", node, warning=True)
        end_cause = EndCause.RECLAIMED if reclaimed or node.interrupted else EndCause.NODE_LOST
        evict(state, node, f"{node.id} was lost: {cause}", end_cause)
        node = replace(state.nodes[node.id], reason=f"It was lost: {cause}.")
    state.workqueue.touch(Topic.PLAN)
    return move_node(state, replace(node, held=False), NodeTransition.STOP)


def _mark_gone(state: State, node: Node) -> None:
    state.record("node.gone", f"{node.id} ({node.instance_id}) is gone.", node)
    move_node(state, replace(node, ended_at=state.now, leftovers=(), stop_error=None), NodeTransition.END)
    for table in (
        state.heartbeats,
        state.impairments,
        state.member_statuses,
        state.filling_jobs,
        state.tunnel_failures,
        state.missing_since,
        state.searches,
        state.terminations,
    ):
        table.drop(node.id)
    state.workqueue.touch(Topic.PLAN, Topic.FORGET)


def _revive(state: State, node: Node) -> None:
    reason = "The cloud denied that it existed and now lists it again, so it is held in case a job still runs on it."
    node = move_node(
        state, replace(node, reason=reason, held=True, vanished=False, ended_at=None), NodeTransition.REAPPEAR
    )
    if node.ready_at is None and node.launch:
        lifecycle.stop(state, node, "it appeared after it had been given up")
    else:
        state.record("node.held", f"{node.id} is back. {reason}", node, warning=True)
