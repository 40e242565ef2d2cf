"""Reads a listing of volumes for those of growths that were given up, or that the state has lost."""

from collections.abc import Sequence

from nodemanager.fleet.commands import DeleteVolume, DetachVolume
from nodemanager.fleet.growth import outcomes
from nodemanager.fleet.nodes import lifecycle
from nodemanager.fleet.state.rows import Growth
from nodemanager.fleet.state.state import State
from nodemanager.model.cloud import LAUNCH_TAG, CloudVolume
from nodemanager.model.growth import GROWTH_TAG

UNLISTED_SECONDS = 30.0  # how long listings may lack a new volume


def are_awaited(state: State) -> bool:
    """True if a growth counts against the caps only until its volumes are seen to be gone."""
    return any(growth.calls_ended_at is not None for growth in state.growths.values())


def is_spoken_for(state: State, volume: CloudVolume) -> bool:
    """True if the volume is on its way to a node, or is removed by `clear`."""
    growth = state.growths.get(state.index.node_of_growth.get(volume.tags.get(GROWTH_TAG, ""), ""))
    return growth is not None and not growth.is_ready


def clear(state: State, volumes: Sequence[CloudVolume], listed_after: float) -> None:
    """Detach and delete the volumes of each growth that was given up, and take it back once there can be none."""
    imported = {disk.spec.volume_id for disk in state.disks.values()}
    for growth in [growth for growth in state.growths.values() if growth.calls_ended_at is not None]:
        its = [volume for volume in volumes if volume.tags.get(GROWTH_TAG) == growth.id and volume.id not in imported]
        for volume in its:
            _remove(state, growth, volume)
        if not its and listed_after >= max((growth.calls_ended_at or 0) + UNLISTED_SECONDS, growth.doubted_until or 0):
            outcomes.take_back(state, growth)


def drain_for_stranded(state: State, volumes: Sequence[CloudVolume], seen_before: frozenset[str]) -> frozenset[str]:
    """Drain each node with a volume of a growth that the state lost half way, and return such volumes.

    It is swept once the node has ended. It isn't detached, as it may be in use and someone may have set it to be kept.
    One listing is not enough, because it may be older than the end of a growth.
    """
    stranded = set()
    for volume in volumes:
        growth_id = volume.tags.get(GROWTH_TAG)
        if growth_id is None or growth_id in state.index.node_of_growth or LAUNCH_TAG not in volume.tags:
            continue
        for node in (state.node_of(use.instance_id) for use in volume.uses if not use.delete_on_termination):
            stranded.add(volume.id)
            if node and node.accepts_work and volume.id in seen_before:
                lifecycle.drain(state, node, f"it has a scratch volume, {volume.id}, that this state doesn't count")
    return frozenset(stranded)


def _remove(state: State, growth: Growth, volume: CloudVolume) -> None:
    node = state.nodes.get(growth.node)
    if volume.available or (volume.failed and not volume.uses):
        state.commands.append(DeleteVolume(volume.id))
    # With a state from a backup the node may have been told after all, which its report would have shown.
    elif node and node.in_service and not node.held and node.id in state.heartbeats:
        uses = (use for use in volume.uses if use.settled and use.instance_id == node.instance_id)
        state.commands.extend(DetachVolume(volume.id, use.instance_id) for use in uses)
