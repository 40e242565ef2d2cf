"""The row types of the core's tables, other than requests and nodes. A field added to a stored row needs a default."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from nodemanager.fleet.setup import Setup
from nodemanager.fleet.state.workqueue import Topic
from nodemanager.model.clock import ClockSetting
from nodemanager.model.cloud import Instance, LaunchOrder, Subnet
from nodemanager.model.growth import JobScratch, VolumeOrder
from nodemanager.model.leases import LeaseReport
from nodemanager.model.reports import CHECK_IN_SECONDS
from nodemanager.model.requests import Job
from nodemanager.model.scheduler import Member
from nodemanager.model.sizes import Shape
from nodemanager.planning.problem import Blocked, Plan
from nodemanager.planning.usage import Usage

# Stored


@dataclass(frozen=True, slots=True)
class UnansweredCall:
    """An attach or detach that got no answer, and so may still take effect."""

    volume_id: str
    node: str
    until: float


@dataclass(frozen=True, slots=True)
class Metadata:
    """Facts about the state as a whole."""

    owner: str = ""  # this state's random id, which tags all that it launches
    alive_at: float = 0.0  # the last time that the daemon is known to have been watching
    paused: bool = False  # by `down`
    strays: tuple[UnansweredCall, ...] = ()
    clock: ClockSetting | None = None  # the one that the state's times are by
    rebooted_at: float = 0.0  # when the daemon first ran in this boot of its machine
    unmeasured_seconds: float = 0.0  # how long it seemed to have been away then, by the wall clock alone


@dataclass(frozen=True, slots=True)
class Launch:
    """One stored call to start like nodes. It is kept after the call, as its nodes report with its token."""

    id: str
    token_digest: str = field(repr=False)
    shape: Shape
    role: str
    recipe: str
    subnet: Subnet | None
    created_at: float
    order: LaunchOrder | None  # None once the outcome is settled
    calling: bool = False  # stored before the call is made, so a restart knows that it may have been
    unsure_at: float | None = None  # when a call last ended with an unknown outcome
    attempts: int = 0
    retry_at: float = 0.0


@dataclass(frozen=True, slots=True)
class BatchPart:
    """Some jobs of a large batch that has been accepted. They are yet to become requests."""

    id: str  # sorts in order of arrival
    jobs: tuple[Job, ...]
    principal: str | None


@dataclass(frozen=True, slots=True)
class GrowthPart:
    """One volume of a growth."""

    order: VolumeOrder
    device: str
    volume_id: str | None = None
    ends_with_node: bool = False  # it has been seen attached, and set to be deleted with the instance


@dataclass(frozen=True, slots=True)
class Growth:
    """Equal volumes that are being added to a node's scratch. A node has one growth at a time."""

    id: str
    node: str
    parts: tuple[GrowthPart, ...]
    shape_before: Shape  # the node's, without these volumes
    since: float  # when it was stored, or became ready
    doubted_until: float | None = None  # a call that got no answer may take effect until then
    refusal: str | None = None  # why it was given up; here and below, a clause that can follow "because"
    trouble: str | None = None  # why the node has not taken up the volumes
    calls_ended_at: float | None = None  # once it is given up: when its last call was answered
    for_filling: bool = False  # it is only for requests that grow by themselves

    @property
    def is_ready(self) -> bool:
        """Whether the node is told of the volumes, and so may have written to them."""
        return all(part.ends_with_node for part in self.parts)


@dataclass(frozen=True, slots=True)
class Backoff:
    """A wait before something that has failed is tried again."""

    key: str  # as `backoff/keys.py` prints it
    failures: int
    failed_at: float
    until: float
    reason: str  # a clause that can follow "because"
    role: str | None = None  # whose disk or job it is about
    isolated: bool = False  # of a shape: a like node has worked since, so the cause is not one that they share
    stalled: bool = False  # of a job: it had all its nodes, and did not start


# Kept in memory only


@dataclass(frozen=True, slots=True)
class CloudSyncStatus:
    """When instances were last listed, and the last error."""

    started_at: float = 0.0
    watching_since: float = 0.0  # the start, or the end of the last gap
    listed_at: float | None = None  # when the last complete listing began
    listed_before_at: float | None = None  # and the one before it
    asked_at: float = 0.0  # when the latest listing began, complete or not
    next_listing_at: float = 0.0
    error: str | None = None  # of the last listing

    @property
    def has_listed(self) -> bool:
        return self.listed_at is not None and self.listed_at >= self.watching_since


@dataclass(frozen=True, slots=True)
class Listing:
    """The progress of the listing that has been asked for."""

    is_under_way: bool = False
    instances: Sequence[Instance] = ()  # the cloud's answer, while the core is going through it
    seen: int = 0


@dataclass(frozen=True, slots=True)
class PlanCommit:
    """The progress of a plan that is being stored."""

    plan: Plan
    parts: tuple[Plan, ...]  # those that are left, with the nodes first
    open_launch: str | None = None  # it is not sent yet, as the next part may add nodes to it
    launched: int = 0
    refusals: int = 0  # this and the next count the reasons that were new, of which the journal gets the first few
    unfunded: int = 0

    @property
    def has_nodes(self) -> bool:
        return bool(self.parts[0].nodes)


@dataclass(frozen=True, slots=True)
class Planning:
    """The progress of the plan that is being made, and whether another is wanted."""

    setup: Setup | None = None  # while a plan is being made or stored, the one that it is for
    commit: PlanCommit | None = None
    wanted: Topic | None = None  # why another is wanted after it
    passed: Mapping[str, int] = field(default_factory=dict)  # by role: how many the plans just before it refused
    unfinished: tuple[str, ...] = ()  # the roles with more waiting than it was shown
    outdated: bool = False  # the roles' terms, or the disks, have changed since it was asked for
    changed_at: float = -math.inf  # when they last did
    asked_at: float = -math.inf
    launched_at: float = -math.inf  # when a plan last brought new nodes


@dataclass(frozen=True, slots=True)
class Claim:
    """A request that a cap blocks, and the nodes chosen to make room for it."""

    blocked: Blocked
    review_at: float
    usage: Usage  # of its scope, when it was last refused
    reviews: int = 0
    closed: tuple[str, ...] = ()  # the nodes chosen for it; where claims overlap, `kept_for` says whose turn it is


@dataclass(frozen=True, slots=True)
class ReservationShortfall:
    """Why a role's reservations of one size lack nodes."""

    reason: str  # a clause that can follow "because"
    room_is_coming: bool  # from nodes that are on their way out
    review_at: float


class Outlay(NamedTuple):
    """What a node under a budget has on its meter, and what it is committed to bill after that."""

    role: str
    metered_price: float
    metered_since: float
    metered_until: float | None  # None: the meter runs
    price: float
    since: float
    until: float


class Tally(NamedTuple):
    """A branch's sums for one period, in the units of `budgets/tallies.py`. Its spend is `base + rate * now`."""

    base: int = 0
    rate: int = 0
    projected: int = 0  # its spend once all that is committed has been billed
    projected_next: int = 0  # what is committed of the next period


@dataclass(frozen=True, slots=True)
class SchedulerSyncStatus:
    """When the scheduler was last read, and the last error."""

    seen_at: float | None = None  # when the last good look began
    error: str | None = None
    in_flight: bool = False
    asked_at: float = 0.0  # when the latest look began
    next_at: float = 0.0
    stale_members: tuple[str, ...] = ()  # members whose nodes are lost or stopped
    places: int | None = None  # how many of the daemon's nodes and kept names the scheduler can have


@dataclass(frozen=True, slots=True)
class MemberStatus:
    """A node as the scheduler last showed it."""

    member: Member | None  # None: it is not there
    since: float  # when it came, went or began to leave
    leaving: bool  # or held
    removal_ordered: bool
    judged: bool  # it has been seen with a job, or to go bad before it had one
    faulty_since: float | None = None
    stuck_since: float | None = None  # it has been busy with no job, or cleaning up after one


class StallKind(Enum):
    NOT_STARTED = auto()  # the job has all its nodes
    INCOMPLETE = auto()  # it has only some of them


@dataclass(frozen=True, slots=True)
class Stall:
    """How a scheduler's job is stuck. Its time-out starts again when any of this changes."""

    kind: StallKind
    copies: int
    timeout_seconds: float
    nodes_wanted: int | None = None  # of an incomplete job


@dataclass(frozen=True, slots=True)
class Sweep:
    """The outcome of the latest search for leaked volumes."""

    ended_at: float = 0.0
    loose: frozenset[str] = frozenset()  # the leaked volumes that it saw
    error: str | None = None
    in_flight: bool = False
    stranded: frozenset[str] = frozenset()  # the volumes of unknown growths that it saw attached, and not set to end


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """A ready node's latest report."""

    heard_at: float
    free_bytes: int
    empty_free_bytes: int  # as it last reported with no request's files on it
    complaint: str | None = None
    directories: frozenset[str] = frozenset()
    interval: int = CHECK_IN_SECONDS  # what it was told to keep between reports
    mounted: frozenset[str] = frozenset()
    leases: Mapping[str, LeaseReport] = field(default_factory=dict)  # by directory
    held: bool = False  # the node has stored its hold


@dataclass(frozen=True, slots=True)
class FillRate:
    """How fast a request's scratch is filling."""

    used_bytes: int
    seen_at: float
    bytes_per_second: float = 0.0


@dataclass(frozen=True, slots=True)
class FillingJob:
    """A scheduler's running job whose scratch may grow."""

    scratch: JobScratch
    rate: FillRate
    most_bytes: int
    wanted_bytes: int = 0  # what it is to grow to, if it is
    allotted_bytes: int = 0  # the part of that for which its node has room now


@dataclass(frozen=True, slots=True)
class FillingJobs:
    """The jobs on one node whose scratch may grow."""

    jobs: Mapping[str, FillingJob] = field(default_factory=dict)  # by id
    growth_reason: str | None = None  # why they can't

    @property
    def wants_more(self) -> bool:
        return any(job.wanted_bytes for job in self.jobs.values())


@dataclass(frozen=True, slots=True)
class GrowthRetry:
    """The wait before a node's growth is tried again."""

    retry_at: float
    because: str
    refusals: int = 0  # by the cloud
    waits: int = 0  # for room under a cap, or for an attachment
    for_filling: bool = False  # as the refused growth was; if not, a request that is filling needn't wait


@dataclass(frozen=True, slots=True)
class TunnelFailure:
    """Why the daemon can't reach a node over SSH."""

    reason: str  # a clause that can follow a colon
    since: float
    final: bool  # trying again won't help


@dataclass(frozen=True, slots=True)
class Impairment:
    """Why a ready node takes no new work, or a volume can't be attached."""

    reason: str  # a clause that can follow "because"
    since: float


@dataclass(frozen=True, slots=True)
class RetryState:
    """The retry schedule of one cloud call for a node or a disk."""

    retry_at: float = 0.0
    failures: int = 0
    in_flight: bool = False


@dataclass(frozen=True, slots=True)
class TokenBucket:
    """The rate limit of one kind of cloud call."""

    tokens: float
    counted_at: float
    failures: int = 0
    not_before: float = 0.0
