"""What the rules must look at next, so that the cost of a decision doesn't grow with the fleet."""

import heapq
import math
from dataclasses import dataclass, field
from enum import StrEnum

from nodemanager.model.requests import Needs


class Topic(StrEnum):
    """A fleet-wide subject that a rule may have to look at again."""

    PLAN = "plan"  # something has changed that could let a waiting request have a new node
    DEMAND = "demand"  # a request has arrived
    LAUNCH = "launch"
    REVIEW_LAUNCHES = "review launches"
    LIST = "list"
    CAPS = "caps"
    RESERVATIONS = "reservations"
    BUDGETS = "budgets"  # all of them, as when a period turns
    DISKS = "disks"
    SCHEDULER = "scheduler"
    SWEEP = "sweep"
    FORGET = "forget"
    TIDY = "tidy"
    BACKLOG = "backlog"  # the next part of the groups and rooms that were put off


@dataclass(slots=True)
class Due:
    """The work for one pass of the rules. Dicts stand in for sets, whose order would differ from run to run."""

    nodes: dict[str, None] = field(default_factory=dict)
    requests: dict[str, None] = field(default_factory=dict)
    topics: dict[str, None] = field(default_factory=dict)
    groups: dict[Needs, None] = field(default_factory=dict)  # those that have gained a waiting request
    budgets: dict[str, None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.nodes or self.requests or self.topics or self.groups or self.budgets)

    def add(self, other: "Due") -> None:
        self.nodes.update(other.nodes)
        self.requests.update(other.requests)
        self.topics.update(other.topics)
        self.groups.update(other.groups)
        self.budgets.update(other.budgets)


class WorkQueue:
    """The work that is due now, and alarms for later work.

    An alarm fires once, and only the earliest for each thing is kept, so rules set theirs again at each look.
    """

    def __init__(self) -> None:
        self.due = Due()
        self._taken: list[Due] = []
        self._fired = 0  # in this step
        self._alarms: dict[tuple[str, str], float] = {}
        self._heap: list[tuple[float, str, str]] = []

    def touch_node(self, node: str) -> None:
        self.due.nodes[node] = None

    def touch_request(self, request: str) -> None:
        self.due.requests[request] = None

    def touch_budget(self, role: str) -> None:
        self.due.budgets[role] = None

    def touch(self, *topics: Topic) -> None:
        for topic in topics:
            self.due.topics[topic] = None

    def wake_node(self, node: str, at: float) -> None:
        self._set_alarm("nodes", node, at)

    def wake_request(self, request: str, at: float) -> None:
        self._set_alarm("requests", request, at)

    def wake_budget(self, role: str, at: float) -> None:
        self._set_alarm("budgets", role, at)

    def wake(self, topic: Topic, at: float) -> None:
        self._set_alarm("topics", topic, at)

    def next_alarm(self) -> float | None:
        while self._heap and self._alarms.get(self._heap[0][1:]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def take(self, now: float, most_alarms: int) -> Due:
        """Return the work that is due. Alarms beyond `most_alarms` in one step are left for the next."""
        while self._heap and self._heap[0][0] <= now and self._fired < most_alarms:
            at, kind, key = heapq.heappop(self._heap)
            if self._alarms.get((kind, key)) == at:
                self._fired += 1
                del self._alarms[kind, key]
                getattr(self.due, kind)[key] = None
        due, self.due = self.due, Due()
        self._taken.append(due)
        return due

    def commit(self) -> None:
        self._taken.clear()
        self._fired = 0

    def rollback(self) -> None:
        for due in self._taken:
            self.due.add(due)
        self.commit()

    def _set_alarm(self, kind: str, key: str, at: float) -> None:
        if at < self._alarms.get((kind, key), math.inf):
            self._alarms[kind, key] = at
            heapq.heappush(self._heap, (at, kind, key))
