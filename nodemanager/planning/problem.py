"""What the planner is asked, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nodemanager.model.requests import Job, Needs
from nodemanager.model.settings import Caps, Packing
from nodemanager.model.sizes import Shape, Size
from nodemanager.planning.usage import Usage


@dataclass(frozen=True, slots=True)
class Allowed:
    """How many more nodes may be launched now, and why no more."""

    count: int
    reason: str
    passing: bool = False  # likely to end soon, so not worth a much dearer node
    is_max_nodes: bool = False


@dataclass(frozen=True, slots=True)
class Problem:
    jobs: tuple[Job, ...]  # oldest first
    sizes: tuple[Size, ...]
    caps: Caps
    usage: Usage = field(default_factory=Usage)
    allowed: Mapping[str, Allowed] = field(default_factory=dict)  # by size; one left out has no limit of its own
    allowed_in_all: Allowed | None = None
    packing: Packing = Packing.LIFETIME
    lasting: Usage = field(default_factory=Usage)  # of the nodes that waiting won't end: held ones, and min_nodes


@dataclass(frozen=True, slots=True)
class PlannedNode:
    shape: Shape
    role: str
    jobs: tuple[Job, ...]
    reason: str

    @property
    def zone(self) -> str | None:
        return self.jobs[0].needs.zone if self.jobs else None


@dataclass(frozen=True, slots=True)
class Blocked:
    """The job that room should be made for."""

    job: Job
    shape: Shape | None = None  # set where only the caps refuse it; then no later job gets a new node
    reason_for_others: str = ""
    full_size: str | None = None  # set where it could be launched if a node of this size ended


@dataclass(frozen=True, slots=True)
class Plan:
    nodes: tuple[PlannedNode, ...] = ()
    unplaced: Mapping[Needs, str] = field(default_factory=dict)  # why jobs with these needs were left waiting
    blocked: Blocked | None = None
