"""Scratch volumes that are added to a running node."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

from nodemanager.model.cloud import LAUNCH_TAG, CloudVolume
from nodemanager.model.volumes import Profile

GROWTH_TAG = "nodemanager:growth"  # the id of the growth that a volume was made for


def unclaimed_growth_volumes(volumes: Sequence[CloudVolume], own_instances: Container[str]) -> set[str]:
    """Return the ids of the unattached volumes that were made to grow scratch, unless they look rescued.

    A node is told of such a volume only once it would end with the instance. So one that is unattached is blank,
    unless someone took it off. They would need the node's other volumes too, so it is kept while any of its launch is
    attached outside the cluster, or while one that came with the launch is loose.
    """
    ours = [volume for volume in volumes if LAUNCH_TAG in volume.tags]
    elsewhere = (volume for volume in ours if any(use.instance_id not in own_instances for use in volume.uses))
    loose = (volume for volume in ours if volume.available and GROWTH_TAG not in volume.tags)
    rescued = {volume.tags[LAUNCH_TAG] for volume in (*elsewhere, *loose)}
    return {volume.id for volume in ours if volume.available and volume.tags[LAUNCH_TAG] not in rescued}


@dataclass(frozen=True, slots=True)
class VolumeOrder:
    """One CreateVolume call, whole. It is stored before it is sent, and a retry sends the very same."""

    client_token: str = field(repr=False)
    zone: str
    size_gib: int
    profile: Profile
    tags: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class AddedVolume:
    """A volume that is attached to its node, and will be deleted with it."""

    volume_id: str
    device: str  # its mapping name
    size_gib: int


@dataclass(frozen=True, slots=True)
class GrowOrder:
    """Tells a node to stripe these equal volumes and append them to its scratch."""

    id: str  # matches `[A-Za-z0-9][A-Za-z0-9._-]*`
    volumes: tuple[AddedVolume, ...]


@dataclass(frozen=True, slots=True)
class JobScratch:
    """What a node says of the scratch of one of its scheduler's jobs."""

    promised_bytes: int  # what the job asked for, or has grown to
    used_bytes: int

    @property
    def taken_bytes(self) -> int:
        return max(self.promised_bytes, self.used_bytes)
