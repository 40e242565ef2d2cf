"""What readers see of the fleet: stored facts only, and never half of a change."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from nodemanager.fleet.events import ApiCall
from nodemanager.fleet.setup import Setup
from nodemanager.fleet.state.rows import Heartbeat
from nodemanager.model.budgets import Standing
from nodemanager.model.cloud import CloudSnapshot, CloudVolume
from nodemanager.model.cost import Ledger
from nodemanager.model.disks import Attachment, Disk, Import
from nodemanager.model.journal import Entry
from nodemanager.model.nodes import Node, NodeLog
from nodemanager.model.quota import Quota, Reservation
from nodemanager.model.requests import Job, Request, RequestState
from nodemanager.model.role_tree import Page, Selection
from nodemanager.planning.usage import Usage

# Sorts a request among others for people to read: by its state, a time and its serial. Its id comes last.
RequestRank = tuple[int, float, int, str]


@dataclass(frozen=True, slots=True)
class Status:
    started_at: float
    listed_at: float | None  # when the last complete listing began
    usage: Usage  # of every node that is not gone
    nodes: Mapping[str, int]  # by state, every state present
    requests: Mapping[str, int]
    problems: tuple[str, ...]  # why the daemon can't be relied on now; none means ready
    warnings: tuple[str, ...]  # what holds launches back, and what needs an operator
    paused: bool = False
    role_warnings: tuple[tuple[str, str], ...] = ()  # each with the role whose business it is
    config_problem: str = ""  # the one of the problems that quotes the config
    # What the problems and warnings say in words:
    config_rejected: bool = False
    store_failing: bool = False
    scheduler_failing: bool = False
    sweep_failing: bool = False
    held_nodes: int = 0
    unstopped_nodes: int = 0
    backoffs: int = 0  # in force


@dataclass(frozen=True, slots=True)
class NodeView:
    node: Node  # its reason is the one to show
    requests: tuple[str, ...]  # those that are bound to it
    free_bytes: int | None  # as it last reported
    heartbeat: Heartbeat | None = None


@dataclass(frozen=True, slots=True)
class RoleView:
    name: str
    weight: float
    quota: Quota | None
    consumed: Usage  # by its whole subtree, as are `share` and `waiting`
    share: float  # its largest fraction of any cap, divided by its weight
    waiting: int  # requests
    reservations: tuple[Reservation, ...]


@dataclass(frozen=True, slots=True)
class DiskView:
    disk: Disk
    attachment: Attachment | None
    impairment: str | None  # why it can't be used just now, as a clause that can follow "because"


class News(Protocol):
    """Says when a node has something to learn by reporting. A node goes by its credential: its own token's digest."""

    def cursor(self) -> str:
        """Return a name for this moment. A report that is made afterwards learns of all the news before it."""

    def knows(self, credential: str) -> bool: ...

    def waiter_count(self) -> int: ...

    def watch(self, credential: str, cursor: str, answer: Callable[[bool], None]) -> None:
        """Call `answer` once, from any thread: with True at news since the cursor, or False at the node's next watch.

        It must be quick, and must not use this object.
        """

    def unwatch(self, credential: str, answer: Callable[[bool], None]) -> None: ...


class Fleet(Protocol):
    """The running fleet, as the API uses it. Safe from any thread; only the first four may block."""

    def call(self, event: ApiCall) -> object:
        """Apply an event, wait until it is stored and visible, and return its answer or raise RefusedError."""

    def entries(self, after: int | None, limit: int) -> list[Entry]:
        """Return the journal's entries that follow `after`, or with None the latest, oldest first."""

    def ledger(self) -> Ledger: ...

    def inspect(self, spec: Import) -> CloudVolume | CloudSnapshot | None:
        """Ask the cloud about what is to be imported, or raise RefusedError."""

    def now(self) -> float: ...

    def setup(self) -> Setup: ...

    def status(self) -> Status: ...

    def metrics(self, may_see: Callable[[str], bool]) -> bytes:
        """Return the metrics of the fleet, and of the roles that may be seen, in Prometheus's text format."""

    def request(self, request_id: str) -> Request | None:
        """Return the request, with the reason that users should see."""

    def accepted_job(self, request_id: str) -> Job | None:
        """Find a job of a large batch that is stored, and is yet to become a request."""

    def cost_of(self, request: Request) -> float | None:
        """Return the dollars that the request has cost so far, if that is known."""

    def request_output(self, request: Request) -> str | None:
        """Return what is kept of the output of the request's command."""

    def request_ids(
        self, states: Iterable[RequestState], of_role: Callable[[str], bool] | None = None, principal: str | None = None
    ) -> list[str]:
        """Return the matching ids, in no order. `of_role` is called once for each role, not for each request."""

    def request_ranks(self, states: Iterable[RequestState], among: set[str] | None = None) -> list[RequestRank]:
        """Return the ranks of the requests in these states, or of those of them with these ids, in no order."""

    def node(self, node_id: str) -> NodeView | None: ...

    def nodes(self) -> list[Node]:
        """Return all nodes as they are stored, gone ones too, in no order."""

    def knows_report_token(self, digest: str) -> bool:
        """Whether a launch or an unknown node has the token with this digest."""

    def news(self) -> News: ...

    def node_log(self, node_id: str) -> NodeLog | None: ...

    def terms_page(self, table: str, selection: Selection) -> Page:
        """Return a page of the keys of one of the next four tables, which give their rows in the order of `among`."""

    def weights(self, among: Iterable[str] | None = None) -> Mapping[str, float]: ...

    def quotas(self, among: Iterable[str] | None = None) -> Mapping[str, Quota]: ...

    def budgets(self, among: Iterable[str] | None = None) -> Mapping[str, Standing]: ...

    def reservations(self, among: Iterable[str] | None = None) -> Mapping[str, Reservation]: ...

    def disks(self) -> Mapping[str, DiskView]: ...
