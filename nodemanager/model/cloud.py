"""What is said to a cloud and what it answers, in no one cloud's words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from nodemanager.model.machines import Image
from nodemanager.model.sizes import Shape
from nodemanager.model.volumes import Profile

TAG_PREFIX = "nodemanager:"
CLUSTER_TAG = "nodemanager:cluster"
OWNER_TAG = "nodemanager:owner"
SIZE_TAG = "nodemanager:size"
LAUNCH_TAG = "nodemanager:launch"
ROLE_TAG = "nodemanager:role"
MANIFEST_TAG = "nodemanager:manifest"
NAME_TAG = "Name"

LISTED_AFTER_END_SECONDS = 3600.0  # about how long a terminated instance stays in listings


@dataclass(frozen=True, slots=True)
class Subnet:
    id: str | None  # None: the zone's default
    zone: str


@dataclass(frozen=True, slots=True)
class LaunchOrder:
    """The arguments of one launch call. They are stored before it is sent, so that a retry is identical."""

    client_token: str = field(repr=False)
    count: int  # the most; the cloud may give as few as one
    shape: Shape
    image: Image
    tags: Mapping[str, str]  # for the instances and their volumes
    user_data: bytes = field(repr=False)
    subnet_id: str | None = None
    security_groups: tuple[str, ...] = ()
    key_name: str | None = None
    iam_profile: str | None = None
    public_ip: bool | None = None
    root_volume_gib: int | None = None
    zone: str | None = None  # set only where no subnet says it
    image_encryption: Profile | None = None  # the image's volumes are encrypted as it says; None: as the image says
    standard_credits: bool = False  # a burstable type slows down when its credits run out, and doesn't buy more


class InstanceState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    STOPPING = "stopping"
    STOPPED = "stopped"
    SHUTTING_DOWN = "shutting-down"
    TERMINATED = "terminated"


@dataclass(frozen=True, slots=True)
class Instance:
    id: str
    state: InstanceState
    instance_type: str
    tags: Mapping[str, str]
    image_id: str | None = None
    zone: str | None = None
    address: str | None = None  # private
    public_address: str | None = None
    preemptible: bool = False
    reclaimed: bool = False  # the cloud took this spot instance back
    state_reason: str | None = None
    volume_ids: tuple[tuple[str, str], ...] = ()  # each attached volume's mapping name, and its id
    # By the cloud's clock, and None where it doesn't say:
    launched_at: float | None = None  # when it was last started
    ended_at: float | None = None  # when it began to shut down for good, and so ceased to bill


@dataclass(frozen=True, slots=True)
class VolumeUse:
    instance_id: str
    settled: bool  # attached, and neither on its way there nor leaving
    delete_on_termination: bool = False


@dataclass(frozen=True, slots=True)
class CloudVolume:
    id: str
    size_gib: int
    volume_type: str
    tags: Mapping[str, str]
    available: bool  # attached to nothing, and neither being made nor being deleted
    zone: str | None = None
    iops: int | None = None
    throughput: int | None = None  # MiB/s
    encrypted: bool = False
    kms_key_id: str | None = None
    uses: tuple[VolumeUse, ...] = ()
    creating: bool = False
    failed: bool = False  # it can never be used, and stays until it is deleted


@dataclass(frozen=True, slots=True)
class CloudSnapshot:
    id: str
    size_gib: int
    complete: bool
    encrypted: bool = False


class Failure(StrEnum):
    """The kind of a failed cloud call. Every kind but UNKNOWN means that the call changed nothing."""

    UNKNOWN = "unknown"
    THROTTLED = "throttled"
    CAPACITY = "capacity"  # for one instance type in one zone, spot or on demand
    SUBNET = "subnet"
    QUOTA = "quota"
    NOT_FOUND = "not found"
    DENIED = "denied"
    INVALID = "invalid"


class CloudError(Exception):
    """A failed cloud call. The message is fit for a log: it holds no credential, token or user data."""

    def __init__(self, failure: Failure, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.failure = failure
        self.code = code
