"""What a replay is given, and what it finds. Times are the trace's own seconds."""

from collections.abc import Mapping
from dataclasses import dataclass

from nodemanager.model.requests import TracedJob
from nodemanager.model.sizes import Shape


@dataclass(frozen=True, slots=True)
class NodeLife:
    id: str
    shape: Shape
    launched: float
    terminated: float


@dataclass(frozen=True, slots=True)
class JobRun:
    traced: TracedJob
    node: str
    start: float


@dataclass(frozen=True, slots=True)
class History:
    nodes: tuple[NodeLife, ...]
    runs: tuple[JobRun, ...]
    unplaced: Mapping[str, str]  # the reason, by job id

    @property
    def bill(self) -> float:
        return sum(node.shape.price * (node.terminated - node.launched) for node in self.nodes) / 3600
