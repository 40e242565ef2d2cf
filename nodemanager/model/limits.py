"""How fast a cloud may be called, and how it groups its quotas."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Action(StrEnum):
    LAUNCH = "launch"
    LAUNCHED_INSTANCES = "launched instances"
    TERMINATE = "terminate"
    TERMINATED_INSTANCES = "terminated instances"
    LIST = "list"
    INSPECT = "inspect"


@dataclass(frozen=True, slots=True)
class Rate:
    """A token bucket."""

    burst: int
    per_second: float


@dataclass(frozen=True, slots=True)
class CloudLimits:
    rates: Mapping[Action, Rate] = field(default_factory=dict)  # an action left out is not paced
    quota_group: Callable[[str], str] = str  # of an instance type
