"""The config file's sections, other than sizes and profiles, as checked values. Times are seconds."""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from nodemanager.model.keys import Key
from nodemanager.model.machines import DEFAULT_ARCH
from nodemanager.model.roles import DEFAULT_ROLE

PERMISSIONS = ("view", "request", "operate", "allocate", "import")
DEFAULT_PERMISSIONS = frozenset({"view", "request"})


class Packing(StrEnum):
    LIFETIME = "lifetime"  # the least bill, as jobs end at different times
    TIGHT = "tight"  # the least dollars an hour


@dataclass(frozen=True, slots=True)
class Caps:
    """Ceilings on the whole fleet. None means no ceiling, and zero allows nothing."""

    nodes: Annotated[int, Key("count", "max_nodes")] = 10
    """The most nodes. No launch passes this or the next four caps."""
    cores: Annotated[int | None, Key("count", "max_total_cores")] = None
    """A cap on the fleet's cores."""
    ram_bytes: Annotated[int | None, Key("amount", "max_total_ram")] = None
    """A cap on the fleet's memory."""
    scratch_bytes: Annotated[int | None, Key("amount", "max_total_scratch")] = None
    """A cap on the fleet's scratch."""
    price: Annotated[float | None, Key("price", "max_total_price")] = None
    """A cap on the fleet's dollars an hour, volumes included."""


@dataclass(frozen=True, slots=True)
class DaemonSettings:
    state_dir: Annotated[Path, Key("path")] = Path("/var/lib/nodemanager")
    """Where the daemon keeps its state."""
    caps: Caps = Caps()
    poll_time: Annotated[float, Key("positive_seconds")] = 10.0
    """How often the cloud is listed."""
    idle_timeout: Annotated[float, Key("seconds")] = 60.0
    """How long a node with no work is kept."""
    boot_timeout: Annotated[float, Key("positive_seconds")] = 600.0
    """How long a node has to become ready; bare metal gets 20 minutes more."""
    silence_timeout: Annotated[float, Key("positive_seconds")] = 30.0
    """A node not heard from for this long takes no new work."""
    orphan_timeout: Annotated[float, Key("positive_seconds")] = 1800.0
    """How long a node with no work waits for a silent daemon before it stops itself; at least `10s`."""
    packing: Annotated[Packing, Key("packing")] = Packing.LIFETIME
    """`lifetime` seeks the least bill as jobs end at different times, and `tight` the least dollars an hour."""
    gather_time: Annotated[float | None, Key("seconds")] = None
    """How long after a launch new requests are gathered into one plan; by default `poll_time`, up to `10s`."""
    keep_failed: Annotated[float, Key("seconds")] = 0.0
    """How long a node that failed to boot is kept for a look, and bills."""
    default_time_limit: Annotated[float | None, Key("positive_seconds")] = None
    """The time limit of a request that gives none, and `slurm-config`'s `DefaultTime`; without it, there is none."""

    @property
    def gathering(self) -> float:
        """After a launch, how long new requests are gathered so that they can be planned together."""
        return min(self.poll_time, 10.0) if self.gather_time is None else self.gather_time


@dataclass(frozen=True, slots=True)
class ApiSettings:
    host: Annotated[str, Key("listen_address", "listen")] = "127.0.0.1"
    """A host, a port or both, such as `[::1]:8989`; any host but loopback needs a `[Principal]`."""
    port: int = 8989
    tls_cert: Annotated[Path | None, Key("path")] = None
    """A PEM certificate, with which the API speaks HTTPS."""
    tls_key: Annotated[Path | None, Key("path")] = None
    """The certificate's private key, in PEM."""
    node_url: Annotated[str | None, Key("url")] = None
    """Where nodes reach the daemon; without it, the daemon reaches them over SSH, on port 22."""
    node_ca: Annotated[str | None, Key("file_text")] = None  # PEM text that nodes trust for node_url
    """A PEM certificate that nodes trust for `node_url`."""


@dataclass(frozen=True, slots=True)
class CloudSettings:
    provider: Annotated[str, Key("provider")] = "ec2"
    """The only one; credentials come from boto3's usual chain."""
    cluster: Annotated[str, Key("cluster")] = "nodemanager"
    """The name that tags all that this daemon owns; `run` requires it."""
    region: Annotated[str, Key("region")] = "us-east-1"
    """The AWS region; `run` requires it."""
    image_id: Annotated[str | None, Key("image_id")] = None
    """The AMI of sizes that name none."""
    endpoint_url: Annotated[str | None, Key("url")] = None
    """An address to use for every AWS service."""
    subnet_ids: Annotated[tuple[str, ...], Key("subnet_ids")] = ()
    """The subnets to launch in, in place of the default one."""
    security_groups: Annotated[tuple[str, ...], Key("security_groups")] = ()
    """The IDs of the nodes' groups, in place of the default one."""
    key_name: Annotated[str | None, Key("key_pair")] = None
    """The EC2 key pair of the image's own user."""
    iam_profile: Annotated[str | None, Key("iam_profile")] = None
    """The nodes' instance profile, by name or ARN."""
    public_ip: Annotated[bool | None, Key("flag")] = None
    """Whether nodes get a public address; by default the subnet decides."""
    root_volume_gib: Annotated[int | None, Key("volume_gib", "root_volume")] = None
    """The root volume's size, in place of the image's."""
    tags: Annotated[tuple[tuple[str, str], ...], Key("tags")] = ()
    """Up to 43 tags for instances and volumes; `Name`, `nodemanager:*` and `aws:*` are reserved."""
    simulated: bool = False  # the embedded cloud stands in for EC2; no config key sets this


@dataclass(frozen=True, slots=True)
class ScratchSettings:
    mount_point: Annotated[str, Key("mount_point")] = "/scratch"
    """Where a node mounts scratch, which can't be a system directory."""
    filesystem: Annotated[str, Key("filesystem")] = "xfs"
    """`xfs` or `ext4`."""
    bind: Annotated[tuple[str, ...], Key("node_directories")] = ()
    """Directories that live on scratch too, such as `/tmp`; none may be inside another."""
    reserve_bytes: Annotated[int, Key("amount", "reserve")] = 0
    """Room on scratch beyond what jobs are promised."""
    # The scripts' text, not their paths. They may hold secrets.
    before_script: Annotated[str | None, Key("file_text")] = field(default=None, repr=False)
    """A file that a node runs before it makes scratch."""
    after_script: Annotated[str | None, Key("file_text")] = field(default=None, repr=False)
    """A file that a node runs once scratch is mounted."""


@dataclass(frozen=True, slots=True)
class Principal:
    name: str
    token_digest: Annotated[str, Key("path", "token_file")] = field(repr=False)
    """Required: a file, not world-readable, with a random token of at least 16 ASCII characters."""
    roles: Annotated[tuple[str, ...], Key("role_patterns")]
    """Its roles, as `eng`, `eng/%` (descendants) or `%` (all); by default `NAME, NAME/%`, or `%` for a lone admin."""
    allow: Annotated[frozenset[str], Key("permissions")] = DEFAULT_PERMISSIONS
    """Any of `view`, `request`, `operate`, `allocate` and `import`."""


@dataclass(frozen=True, slots=True)
class Pool:
    """A Slurm partition for which the daemon supplies nodes."""

    name: str
    role: Annotated[str, Key("role")] = DEFAULT_ROLE
    """The role that its nodes belong to."""
    sizes: Annotated[tuple[str, ...], Key("list")] = ()
    """The IDs or patterns of the sizes that it may use, such as `general/m6i.*`; by default all."""
    arch: Annotated[str, Key("arch")] = DEFAULT_ARCH
    """`x86_64` or `arm64`."""
    preemptible: Annotated[bool, Key("flag")] = False
    """Whether it may use spot sizes."""
    default_scratch_bytes: Annotated[int, Key("amount", "default_scratch")] = 0
    """The scratch of a job that asks for none."""
    max_scratch_bytes: Annotated[int | None, Key("amount", "max_scratch")] = None
    """A job's scratch grows as it fills, up to this."""
    min_nodes: Annotated[int, Key("count")] = 0
    """How many nodes are kept running, and billing, even when idle."""


@dataclass(frozen=True, slots=True)
class SchedulerSettings:
    name: str = "slurm"
    bin_dir: Annotated[Path | None, Key("path")] = None
    """Where `squeue`, `sinfo` and `scontrol` are, if not on the `PATH`."""
    conf: Annotated[Path | None, Key("path")] = None
    """The `slurm.conf` that those commands read."""
    controller: Annotated[str | None, Key("host_and_port")] = None
    """The `HOST` or `HOST:PORT` from which nodes fetch `slurm.conf`; without it, the image must have the file."""
    sizes_file: Annotated[Path | None, Key("path")] = None
    """Where the daemon writes the sizes for `job_submit.lua`; by default `slurm-sizes` in `state_dir`."""
    node_prefix: Annotated[str, Key("host_prefix")] = "nm-"
    """How the nodes' names start, and no other node's may; up to 24 characters."""
    poll_time: Annotated[float, Key("positive_seconds")] = 5.0
    """How often the queue is read."""
    command_timeout: Annotated[float, Key("positive_seconds")] = 60.0
    """How long one of Slurm's commands may take."""
    start_timeout: Annotated[float, Key("positive_seconds")] = 180.0
    """How long a job may stay pending beside a node that has room for it."""
    hide_threads: Annotated[bool, Key("flag")] = False
    """Whether nodes state each hardware thread as a core, so that two one-CPU jobs can share a core."""


@dataclass(frozen=True, slots=True)
class Settings:
    daemon: DaemonSettings = DaemonSettings()
    api: ApiSettings = ApiSettings()
    cloud: CloudSettings = CloudSettings()
    scratch: ScratchSettings = ScratchSettings()
    principals: tuple[Principal, ...] = ()
    pools: tuple[Pool, ...] = ()
    scheduler: SchedulerSettings = SchedulerSettings()
