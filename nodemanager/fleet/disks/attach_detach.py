"""Attaches and detaches imported volumes. Each call follows a look at the volume, so a crash anywhere is made good."""

from dataclasses import replace

from nodemanager.fleet import ratelimit
from nodemanager.fleet.backoff import backoff
from nodemanager.fleet.commands import AttachVolume, DetachVolume, FindVolume
from nodemanager.fleet.disks import assignments, mounts, unanswered_calls
from nodemanager.fleet.events import CallFailed, CallSucceeded
from nodemanager.fleet.nodes import lifecycle
from nodemanager.fleet.schedulers.members import has_left, may_have_joined
from nodemanager.fleet.state.rows import Impairment, RetryState
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due, Topic
from nodemanager.model.cloud import CloudVolume, Failure
from nodemanager.model.disks import Attachment, AttachmentState, Disk
from nodemanager.model.limits import Action
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.quantities import format_seconds
from nodemanager.model.requests import RequestState

MOUNT_SECONDS = 300.0
LOOK_SECONDS = 1.0
IMPAIRED_SECONDS = 30.0
REFUSALS_BEFORE_GIVING_UP = 3


def review(state: State, due: Due) -> None:
    if not state.disks:
        return
    for node_id in due.nodes:
        node = state.nodes.get(node_id)
        if node and node.in_service and node.ready_at is not None:
            _watch_mounts(state, node)
        for attachment in assignments.on(state, node_id):
            _advance(state, attachment, state.nodes.get(node_id))
            if (now := state.attachments.get(attachment.disk)) and now.state in assignments.WITH_THE_CLOUD:
                _look_soon(state, attachment.disk)


def look(state: State, due: Due) -> None:
    if Topic.DISKS not in due.topics:
        return
    for name in unanswered_calls.expire(state):
        _look_soon(state, name)
        assignments.offer_again(state, name)
    for name, retry in state.disk_calls.copy().items():
        if retry.in_flight:
            continue
        later = retry.retry_at if retry.retry_at > state.now else ratelimit.acquire(state, {Action.INSPECT: 1})
        if later is None:
            state.disk_calls.put(name, replace(retry, in_flight=True))
            state.commands.append(FindVolume(state.disks[name].spec.volume_id or ""))
        else:
            state.workqueue.wake(Topic.DISKS, later)


def found(state: State, event: CallSucceeded, call: FindVolume) -> None:
    ratelimit.answered(state, Action.INSPECT)
    if disk := _disk_awaiting(state, call.volume_id):
        volume, attachment = next(iter(event.volumes), None), state.attachments.get(disk.name)
        if attachment and attachment.state in assignments.WITH_THE_CLOUD:
            _take_next_step(state, disk, attachment, volume)
        elif attachment:
            state.disk_calls.drop(disk.name)
        else:
            _note_condition(state, disk, volume)


def accepted(state: State, event: CallSucceeded, call: AttachVolume | DetachVolume) -> None:
    if disk := _disk_awaiting(state, call.volume_id):
        _look_again(state, disk.name, LOOK_SECONDS)


def failed(state: State, event: CallFailed, call: FindVolume | AttachVolume | DetachVolume) -> None:
    disk, error = _disk_awaiting(state, call.volume_id), event.error
    if isinstance(call, FindVolume):
        ratelimit.answered(state, Action.INSPECT, error)
    if disk is None:
        return
    failures, attachment = state.disk_calls[disk.name].failures + 1, state.attachments.get(disk.name)
    state.disk_calls.put(disk.name, RetryState(state.now + ratelimit.retry_delay(state, failures), failures))
    state.workqueue.touch(Topic.DISKS)
    if attachment and error.failure is Failure.UNKNOWN and not isinstance(call, FindVolume):
        unanswered_calls.note(state, attachment)
    if error.failure in (Failure.THROTTLED, Failure.UNKNOWN) or failures < REFUSALS_BEFORE_GIVING_UP:
        return
    node = state.nodes.get(attachment.node) if attachment else None
    if node and attachment and attachment.state is AttachmentState.ATTACHING:
        cure = f"; allow it with `iam-policy --disk {call.volume_id}`" if error.failure is Failure.DENIED else ""
        _fail(state, node, disk.name, f"the cloud refused to attach disk {disk.name} ({error}){cure}")


def _advance(state: State, attachment: Attachment, node: Node | None) -> None:
    stage = attachment.state
    if node and node.in_service and attachment.leaving:
        _watch_release(state, attachment, node)
    elif node and _is_wanted(state, attachment, node):
        if stage is AttachmentState.RESERVED and node.ready_at is not None and node.in_service and not node.held:
            assignments.move(state, attachment, AttachmentState.ATTACHING)
    elif stage is AttachmentState.RESERVED:
        assignments.release(state, attachment.disk)
    elif stage is AttachmentState.ATTACHED and node and node.in_service:
        assignments.move(state, attachment, AttachmentState.UNMOUNTING)
    elif stage is not AttachmentState.DETACHING:
        assignments.move(state, attachment, AttachmentState.DETACHING)


def _is_wanted(state: State, attachment: Attachment, node: Node) -> bool:
    """True if the node should keep this volume.

    A held node may be running work that this state doesn't know of, so it keeps what it has.
    """
    if node.held and attachment.state is AttachmentState.ATTACHED:
        return True
    if attachment.disk not in node.shape.disks:
        return any(attachment.disk in request.needs.disks for request in state.requests_on(node))
    # A job can land on a member before the scheduler has been seen to list it.
    may_get_jobs = node.in_service and may_have_joined(node) and not has_left(state, node)
    return node.accepts_work or node.held or may_get_jobs or node.id in state.index.requests_by_node


def _watch_release(state: State, attachment: Attachment, node: Node) -> None:
    """Time the node's release of a volume. A detach is never forced, so a node that doesn't let go has to end."""
    deadline = max(attachment.since, state.cloud_sync.value.watching_since) + assignments.RELEASE_SECONDS
    if deadline > state.now:
        state.workqueue.wake_node(node.id, deadline)
    elif node.accepts_work:
        waited = format_seconds(assignments.RELEASE_SECONDS)
        lifecycle.drain(state, node, f"disk {attachment.disk} was still {attachment.state} after {waited}")


def _watch_mounts(state: State, node: Node) -> None:
    placed = [request for request in state.requests_on(node) if request.state is RequestState.PLACED]
    waits = [(request.placed_at or 0.0, request.needs.disks) for request in placed]
    if node.accepts_work and not node.has_served and node.id in state.heartbeats:
        waits.append((0.0, ()))
    for since, names in waits:
        lacking = mounts.missing(state, node, names)
        deadline = max(since, node.ready_at or 0, state.cloud_sync.value.watching_since) + MOUNT_SECONDS
        if lacking and deadline > state.now:
            state.workqueue.wake_node(node.id, deadline)
        elif lacking:
            _fail(state, node, lacking[0], f"disk {lacking[0]} was not mounted within {format_seconds(MOUNT_SECONDS)}")
            return


def _fail(state: State, node: Node, name: str, because: str) -> None:
    if not backoff.disk_obstacle(state, name):
        backoff.disk_failed(state, name, because, state.now)
    mounts.give_up(state, node, name, because)


def _take_next_step(state: State, disk: Disk, attachment: Attachment, volume: CloudVolume | None) -> None:
    node = state.nodes.get(attachment.node)
    use = next((use for use in volume.uses if node and use.instance_id == node.instance_id), None) if volume else None
    is_coming = attachment.state is AttachmentState.ATTACHING
    if node and volume and is_coming and volume.available:
        state.commands.append(AttachVolume(volume.id, str(node.instance_id), attachment.device))
    elif node and use and use.settled and is_coming:
        assignments.move(state, attachment, AttachmentState.ATTACHED)
        state.disk_calls.drop(disk.name)
        state.record("disk.attached", f"Disk {disk.name} is attached to {node.id}.", node)
    elif node and volume and use and use.settled and node.in_service:
        state.commands.append(DetachVolume(volume.id, use.instance_id))
    elif use:
        _look_again(state, disk.name, min(LOOK_SECONDS + (state.now - attachment.since) / 10, IMPAIRED_SECONDS))
    else:
        assignments.release(state, disk.name)
        impairment = _note_condition(state, disk, volume)
        if node and is_coming:
            mounts.give_up(state, node, disk.name, impairment or f"disk {disk.name} could not be attached")
        elif node:
            state.record("disk.detached", f"Disk {disk.name} is detached from {node.id}.", node)


def _note_condition(state: State, disk: Disk, volume: CloudVolume | None) -> str | None:
    """Record whether an unassigned volume is free, and keep watching it for as long as it is not."""
    known = state.disk_impairments.get(disk.name)
    if volume and volume.available:
        state.disk_calls.drop(disk.name)
        if known:
            state.disk_impairments.drop(disk.name)
            state.record("disk.available", f"Disk {disk.name} is available again.", disk.spec.role)
            assignments.offer_again(state, disk.name)
        return None
    reason = f"the volume of disk {disk.name} {_condition(volume)}"
    if known is None or known.reason != reason:
        state.disk_impairments.put(disk.name, Impairment(reason, state.now))
        state.record(
            "disk.unavailable", f"Disk {disk.name} can't be used because {reason}.", disk.spec.role, warning=True
        )
        state.workqueue.touch(Topic.PLAN)
    _look_again(state, disk.name, IMPAIRED_SECONDS)
    # An attach whose answer was lost may take effect after it has been given up.
    node = state.node_of(volume.uses[0].instance_id) if volume and volume.uses else None
    if (
        node
        and node.state is NodeState.READY
        and node.launch
        and not node.held
        and node.id not in state.index.requests_by_node
    ):
        lifecycle.drain(state, node, f"it has disk {disk.name}, which it was not given")
    return reason


def _condition(volume: CloudVolume | None) -> str:
    if volume is None:
        return "no longer exists"
    return f"is attached to {volume.uses[0].instance_id}" if volume.uses else "is not available"


def _disk_awaiting(state: State, volume_id: str) -> Disk | None:
    disks = (state.disks[name] for name in state.disk_calls if state.disk_calls[name].in_flight)
    return next((disk for disk in disks if disk.spec.volume_id == volume_id), None)


def _look_soon(state: State, name: str) -> None:
    if name not in state.disk_calls:
        state.disk_calls.put(name, RetryState())
        state.workqueue.touch(Topic.DISKS)


def _look_again(state: State, name: str, seconds: float) -> None:
    state.disk_calls.put(name, RetryState(state.now + seconds, state.disk_calls[name].failures))
    state.workqueue.touch(Topic.DISKS)
