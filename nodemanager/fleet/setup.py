"""The config as the core uses it."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from nodemanager.model.cloud import Subnet
from nodemanager.model.disks import Disk
from nodemanager.model.limits import CloudLimits
from nodemanager.model.measurements import Measurement, as_measured, key_of
from nodemanager.model.nodes import Node
from nodemanager.model.partitions import warm_shapes_of
from nodemanager.model.reports import Bootstrap
from nodemanager.model.requests import Needs
from nodemanager.model.settings import Settings
from nodemanager.model.sizes import Shape, Size
from nodemanager.model.volumes import Profile
from nodemanager.planning.disks import with_own_disks
from nodemanager.planning.headroom import min_nodes_of
from nodemanager.planning.offers import Offers, kind_of, offers_for
from nodemanager.planning.problem import Warm
from nodemanager.planning.size_index import SizeIndex


@dataclass(frozen=True)
class Setup:
    settings: Settings
    sizes: tuple[Size, ...]
    write_user_data: Callable[[Shape, Bootstrap], bytes]  # does no I/O
    subnets: tuple[Subnet, ...] = ()  # none: the cloud chooses
    limits: CloudLimits = CloudLimits()
    ends_overdue: bool = True  # False in a replay, where a job runs as long as it did in life
    is_replay: bool = False  # nothing fails, and only nodes and requests matter: no journal or ledger is kept
    profiles: tuple[Profile, ...] = (Profile(),)  # all that the config has, `default` among them
    account: str | None = None  # as the cloud named it; None offline
    tunnel_key: str | None = None  # the daemon's public key, where it has one
    work_per_step: int = 50  # the most requests admitted, placed and so on while callers wait; the rest is backlog

    @cached_property
    def sizes_by_id(self) -> dict[str, Size]:
        return {size.id: size for size in self.sizes}

    @cached_property
    def size_index(self) -> SizeIndex:
        return SizeIndex(self.sizes)

    @cached_property
    def min_nodes(self) -> Warm:
        return min_nodes_of(self.sizes)

    @cached_property
    def warm_shapes(self) -> dict[str, list[Shape]]:
        """By pool: the shapes that it could keep warm, cheapest first."""
        return {pool.name: warm_shapes_of(pool, self.sizes) for pool in self.settings.pools}

    def with_disks(self, disks: Mapping[str, Disk]) -> "Setup":
        if not any(size.disks for size in self.sizes):
            return self
        return replace(self, sizes=tuple(with_own_disks(size, disks) if size.disks else size for size in self.sizes))

    def with_measurements(self, measurements: Mapping[str, Measurement]) -> "Setup":
        if not measurements:
            return self
        return replace(self, sizes=tuple(as_measured(size, measurements.get(key_of(size))) for size in self.sizes))

    @property
    def scheduler_name(self) -> str:
        return self.settings.scheduler.name.capitalize()

    def offers(self, needs: Needs) -> Offers:
        return offers_for(kind_of(needs), self.sizes)

    def has_drifted(self, node: Node) -> bool:
        """Whether the node's size has changed, or been removed, since its launch."""
        return node.recipe != self.recipes.get(node.shape.size)

    @cached_property
    def recipes(self) -> dict[str, str]:
        return {size.id: _recipe(size, self.settings) for size in self.sizes}


def _recipe(size: Size, settings: Settings) -> str:
    """A digest of what makes a node what it is. No node retires over prices, counts or measurements."""
    profile, scratch, cloud = size.profile, settings.scratch, settings.cloud
    estimate = size.estimate
    ram_bytes = (estimate and estimate.most_ram_bytes) or size.ram_bytes
    scratch_bytes = estimate.scratch_bytes if estimate else size.scratch_bytes
    parts = [
        [size.instance_type.name, size.cores, ram_bytes, size.gpus, size.preemptible],
        [scratch_bytes, size.max_scratch_bytes, size.image.id if size.image else None, size.root_volume_gib],
        [profile.volume_type, profile.iops, profile.throughput, profile.encrypted, profile.kms_key_id],
        [scratch.mount_point, scratch.filesystem, scratch.bind, scratch.reserve_bytes],
        [scratch.before_script, scratch.after_script, settings.api.node_url],
        [sorted(cloud.security_groups), cloud.key_name, cloud.iam_profile, cloud.public_ip],
    ]
    if size.disks:
        parts.append(size.disks)
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
