"""What would become of a request, and why."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from nodemanager.model.sizes import Shape, shape_json

IMAGINED_ID = "imagined"


class Outcome(StrEnum):
    NODE = "node"  # it would take, or has, room on a node that exists
    LAUNCH = "launch"
    WAIT = "wait"
    NEVER = "never"
    ENDED = "ended"


@dataclass(frozen=True, slots=True)
class SizeVerdict:
    size: str
    price: float | None  # of a node for this request alone; None if the size can't hold it
    reason: str | None  # why it is refused, if it is


@dataclass(frozen=True, slots=True)
class Explanation:
    outcome: Outcome
    summary: str
    node: str | None = None
    shape: Shape | None = None  # that node's, or the one to launch
    sizes: tuple[SizeVerdict, ...] = ()
    refused_nodes: Mapping[str, str] = field(default_factory=dict)  # why, by node
    more_refused_nodes: Mapping[str, int] = field(default_factory=dict)  # how many, by reason


def explanation_json(explanation: Explanation) -> dict[str, object]:
    """An explanation as the API and `--json` show it."""
    shape = explanation.shape
    return {
        "outcome": explanation.outcome.value,
        "summary": explanation.summary,
        "node": explanation.node,
        "shape": shape_json(shape) if shape else None,
        "price": shape.price if shape else None,
        "sizes": [{"size": row.size, "price": row.price, "reason": row.reason} for row in explanation.sizes],
        "refused_nodes": [{"node": node, "reason": reason} for node, reason in explanation.refused_nodes.items()],
        "more_refused_nodes": [
            {"count": count, "reason": reason} for reason, count in explanation.more_refused_nodes.items()
        ],
    }
