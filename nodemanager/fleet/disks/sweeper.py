"""Deletes a scratch volume that has outlived its instance, once two listings in a row show it unattached."""

from dataclasses import replace

from nodemanager.fleet import ratelimit
from nodemanager.fleet.commands import DeleteVolume, ListVolumes
from nodemanager.fleet.events import CallFailed, CallSucceeded
from nodemanager.fleet.growth import leftovers
from nodemanager.fleet.state.rows import Sweep
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due, Topic
from nodemanager.model.cloud import LAUNCH_TAG, OWNER_TAG, CloudVolume, Failure
from nodemanager.model.growth import unclaimed_growth_volumes
from nodemanager.model.limits import Action
from nodemanager.model.nodes import Node

POLLS_PER_SWEEP = 6
MOST_DELETIONS_PER_SWEEP = 20


def sweep(state: State, due: Due) -> None:
    last = state.sweep.value
    if Topic.SWEEP not in due.topics or last.in_flight:
        return
    at = last.ended_at + (1 if leftovers.are_awaited(state) else POLLS_PER_SWEEP) * state.policy.poll_time
    if at > state.now or not state.cloud_sync.value.has_listed:
        state.workqueue.wake(Topic.SWEEP, at if at > state.now else state.now + state.policy.poll_time)
    elif (later := ratelimit.acquire(state, {Action.LIST: 1})) is not None:
        state.workqueue.wake(Topic.SWEEP, later)
    else:
        state.sweep.set(replace(last, in_flight=True))
        state.commands.append(ListVolumes(state.setup.settings.cloud.cluster))


def listed(state: State, event: CallSucceeded, call: ListVolumes) -> None:
    last = state.sweep.value
    unclaimed = unclaimed_growth_volumes(event.volumes, state.index.node_of_instance)
    loose = [each.id for each in event.volumes if each.available and _is_leak(state, each, each.id in unclaimed)]
    again = [volume_id for volume_id in loose if volume_id in last.loose]
    state.random.shuffle(again)  # so that some which can't be deleted don't shield the rest
    state.commands.extend(DeleteVolume(volume_id) for volume_id in again[:MOST_DELETIONS_PER_SWEEP])
    leftovers.clear(state, event.volumes, listed_after=last.ended_at)
    stranded = leftovers.drain_for_stranded(state, event.volumes, seen_before=last.stranded)
    error = last.error if again or leftovers.are_awaited(state) else None
    state.sweep.set(Sweep(state.now, frozenset(loose), error, stranded=stranded))
    state.workqueue.touch(Topic.SWEEP)


def listing_failed(state: State, event: CallFailed, call: ListVolumes) -> None:
    state.sweep.set(Sweep(state.now, state.sweep.value.loose, f"volumes can't be listed ({event.error})"))
    state.workqueue.touch(Topic.SWEEP)


def deleted(state: State, event: CallSucceeded, call: DeleteVolume) -> None:
    state.record("volume.swept", f"Deleted {call.volume_id}, a scratch volume that no node was using.", warning=True)


def deletion_failed(state: State, event: CallFailed, call: DeleteVolume) -> None:
    last = state.sweep.value
    if event.error.failure is not Failure.NOT_FOUND:
        error = f"{call.volume_id} can't be deleted ({event.error})"
        state.sweep.set(replace(last, error=error))


def _is_leak(state: State, volume: CloudVolume, is_unclaimed: bool) -> bool:
    # A state that was lost had another owner's tag, and only its growths can have left a volume behind.
    is_ours = volume.tags.get(OWNER_TAG) == state.metadata.value.owner
    if not (is_ours or is_unclaimed) or LAUNCH_TAG not in volume.tags:
        return False
    if any(disk.spec.volume_id == volume.id for disk in state.disks.values()):
        return False
    if leftovers.is_spoken_for(state, volume):
        return False
    launch = volume.tags[LAUNCH_TAG]
    if any(_may_have_lost_a_volume(state, node) for node in state.nodes_named(state.index.nodes_of_launch[launch])):
        return False
    if launch in state.launches:
        return True
    # It may belong to a node that is unknown, and so held, or to one that was adopted.
    adopted = (node for node in state.nodes.values() if node.other_owner is not None)
    return not state.index.held_nodes and not any(_may_have_lost_a_volume(state, node) for node in adopted)


def _may_have_lost_a_volume(state: State, node: Node) -> bool:
    """True if someone may have detached one of the node's volumes to rescue a job's files.

    A node whose scratch is sound has them all.
    """
    is_sound = node.accepts_work and node.id in state.heartbeats and node.checks_in and node.id not in state.impairments
    return node.held or (node.id in state.index.requests_by_node and not is_sound)
