"""The lines that slurm.conf needs."""

import math
from collections.abc import Sequence

from nodemanager.model.partitions import COMMON_FEATURE, HOOKS, HOOKS_DIR, pool_feature, usable_sizes
from nodemanager.model.quantities import MIB
from nodemanager.model.settings import Pool, Settings
from nodemanager.model.sizes import Size

# In 22.05, nodes can't pass messages on to dynamic nodes. At this width the controller sends each one itself.
TREE_WIDTH = 65533

# Beyond any instance type, so that Slurm accepts a job that no size can serve and the daemon can say why it waits.
_PLACEHOLDER = (
    "CPUs=8192 Sockets=16 CoresPerSocket=256 ThreadsPerCore=2 "
    "RealMemory=268435456 TmpDisk=1073741824 Gres=scratch:1048576,gpu:64"
)
_MOST_PLACEHOLDERS = 256
_ROOM_FOR_OTHER_NODES = 1024
_SLURM_MOST_NODES = 65536


def slurm_conf_lines(
    settings: Settings, sizes: Sequence[Size], hooks_dir: str = HOOKS_DIR, *, has_cli_filter: bool = False
) -> list[str]:
    parameters = "cloud_reg_addrs" + (",enable_configless" if settings.scheduler.controller else "")
    lines = [
        "# For nodemanager. Where slurm.conf already has one of these keys, merge the two.",
        "SelectType=select/cons_tres",
        "SelectTypeParameters=CR_CPU_Memory",
        "GresTypes=scratch,gpu",
        "JobSubmitPlugins=lua",
        "# For the steps of salloc. With this line, sbatch fails on a machine that has no cli_filter.lua.",
        "CliFilterPlugins=lua" if has_cli_filter else "#CliFilterPlugins=lua",
        f"SlurmctldParameters={parameters}",
        f"TreeWidth={TREE_WIDTH}",
        f"# This leaves room for {_ROOM_FOR_OTHER_NODES:,} nodes of your own.",
        f"MaxNodeCount={max_node_count(settings)}",
        f"TmpFS={settings.scratch.mount_point}",
        *(f"{key}={hooks_dir.rstrip('/')}/{name}" for key, name in HOOKS.items()),
    ]
    for pool in settings.pools:
        lines += ["", "# The FUTURE nodes never run. They let jobs wait while the partition is empty."]
        lines += partition_lines(pool, settings, sizes)
    return lines


def partition_lines(pool: Pool, settings: Settings, sizes: Sequence[Size]) -> list[str]:
    usable, feature = usable_sizes(pool, sizes), pool_feature(pool.name)
    features = ",".join([COMMON_FEATURE, feature, *sorted({size.instance_type.name for size in usable})])
    # Without a default, a job that names no memory takes all of a node's. This much fits on every size.
    memory_mib = max(min(size.ram_bytes // size.cores for size in usable) // MIB, 1)
    names = f"placeholder-{pool.name}-[1-{placeholder_count(settings)}]"
    limit = settings.daemon.default_time_limit
    default_time = f" DefaultTime={math.ceil(limit / 60)}" if limit else ""  # in minutes
    return [
        f"NodeName={names} State=FUTURE {_PLACEHOLDER} Feature={features}",
        f"NodeSet={feature} Feature={feature}",
        f"PartitionName={pool.name} Nodes={feature} DefMemPerCPU={memory_mib}{default_time} State=UP",
    ]


def placeholder_count(settings: Settings) -> int:
    """Return how many placeholder nodes to declare. Slurm judges a multi-node job by the partition's count."""
    return min(max(settings.daemon.caps.nodes, 2), _MOST_PLACEHOLDERS)


def max_node_count(settings: Settings) -> int:
    ours = settings.daemon.caps.nodes + len(settings.pools) * placeholder_count(settings)
    return min(ours + _ROOM_FOR_OTHER_NODES, _SLURM_MOST_NODES)
