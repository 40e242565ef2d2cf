"""Everything that the core can ask for. Each command is answered by exactly one event."""

from dataclasses import dataclass

from nodemanager.model.cloud import LaunchOrder
from nodemanager.planning.problem import Problem


@dataclass(frozen=True, slots=True)
class StartInstances:
    launch: str
    order: LaunchOrder


@dataclass(frozen=True, slots=True)
class ListInstances:
    cluster: str
    asked_at: float


@dataclass(frozen=True, slots=True)
class FindInstance:
    instance_id: str


@dataclass(frozen=True, slots=True)
class TerminateInstances:
    instance_ids: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ReadConsole:
    instance_id: str


@dataclass(frozen=True, slots=True)
class ListVolumes:
    cluster: str


@dataclass(frozen=True, slots=True)
class DeleteVolume:
    volume_id: str


@dataclass(frozen=True, slots=True)
class MakePlan:
    problem: Problem


CloudCall = (
    StartInstances | ListInstances | FindInstance | TerminateInstances | ReadConsole | ListVolumes | DeleteVolume
)
Command = CloudCall | MakePlan
