"""The record of what happened and why, which users see as events."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Entry:
    id: int
    time: float
    kind: str  # such as `node.ready` or `request.ended`
    message: str  # one plain sentence
    node: str | None = None
    request: str | None = None
    role: str | None = None  # None: about the whole fleet
    principal: str | None = None
    warning: bool = False
