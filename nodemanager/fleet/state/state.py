"""The core's state: its tables, their indexes and the work queue. It makes no decisions."""

import math
from collections.abc import Iterable
from random import Random
from typing import Any

from nodemanager.fleet.commands import Command
from nodemanager.fleet.setup import Setup
from nodemanager.fleet.state.indexes import Indexes, bound_node
from nodemanager.fleet.state.role_indexes import TableByRole
from nodemanager.fleet.state.rows import (
    Backoff,
    BatchPart,
    Claim,
    CloudSyncStatus,
    FillingJobs,
    FillRate,
    Growth,
    GrowthRetry,
    Heartbeat,
    Impairment,
    Launch,
    Listing,
    MemberStatus,
    Metadata,
    Outlay,
    Planning,
    ReservationShortfall,
    RetryState,
    SchedulerSyncStatus,
    Stall,
    Sweep,
    Tally,
    TokenBucket,
    TunnelFailure,
)
from nodemanager.fleet.state.tables import Cell, Table
from nodemanager.fleet.state.workqueue import Topic, WorkQueue
from nodemanager.model.budgets import Budget, Period, Window
from nodemanager.model.cost import Charge
from nodemanager.model.disks import Attachment, Disk
from nodemanager.model.journal import Entry
from nodemanager.model.measurements import Measurement
from nodemanager.model.nodes import Node, NodeLog
from nodemanager.model.quota import Quota, Reservation
from nodemanager.model.reports import Report
from nodemanager.model.requests import Job, Needs, Request, RequestState
from nodemanager.model.settings import DaemonSettings
from nodemanager.planning.feasibility import Room

# The tables that outlive the process, and the type of their rows.
STORED_TABLES: dict[str, type] = {
    "register": Metadata,
    "counters": int,
    "requests": Request,
    "nodes": Node,
    "launches": Launch,
    "backoffs": Backoff,
    "logs": NodeLog,
    "weights": float,
    "quotas": Quota,
    "reservations": Reservation,
    "disks": Disk,
    "attachments": Attachment,
    "meters": Charge,
    "measurements": Measurement,
    "growths": Growth,
    "outputs": str,
    "budgets": Budget,
    "intake": BatchPart,
}
_STORED_AS = {"metadata": "register"}  # by attribute, where that is not the name on disk
BACKLOG_PATIENCE_SECONDS = 5.0


class State:
    """All that the core knows. Whatever changes is in a table, so a batch that can't be stored is rolled back whole."""

    def __init__(self, setup: Setup, random: Random) -> None:
        self.random = random
        self.now = 0.0
        self.index = Indexes()
        self.workqueue = WorkQueue()
        self.commands: list[Command] = []
        self.entries: list[Entry] = []
        self.charges: list[Charge] = []

        self.metadata = Cell(Metadata())
        self.counters: Table[str, int] = Table()
        self.requests: Table[str, Request] = Table(self._request_changed)
        self.nodes: Table[str, Node] = Table(self._node_changed)
        self.launches: Table[str, Launch] = Table(self.index.launch_changed)
        self.backoffs: Table[str, Backoff] = Table()
        self.logs: Table[str, NodeLog] = Table()
        self.weights: Table[str, float] = TableByRole(self.index.roles.tree)
        self.quotas: Table[str, Quota] = TableByRole(self.index.roles.tree, self.index.roles.quota_changed)
        self.reservations: Table[str, Reservation] = Table(self.index.reservation_changed)
        self.disks: Table[str, Disk] = Table(self.index.roles.disk_changed)
        self.attachments: Table[str, Attachment] = Table(self._attachment_changed)  # by disk
        self.meters: Table[str, Charge] = Table()  # by node: the charge that it is running up
        self.measurements: Table[str, Measurement] = Table()  # by instance type and image
        self.growths: Table[str, Growth] = Table(self._growth_changed)  # by node
        self.outputs: Table[str, str] = Table()  # by request, oldest first: the end of its command's output
        self.budgets: Table[str, Budget] = TableByRole(self.index.roles.tree, self.index.budget_changed)
        self.intake: Table[str, BatchPart] = Table(self.index.batch_part_changed)

        self.setups = Cell(setup)
        self.config_problem = Cell("")
        self.plan_problem = Cell("")
        self.cloud_sync = Cell(CloudSyncStatus())
        self.planning = Cell(Planning())
        self.claims: Table[str, Claim] = Table()  # by scope
        self.scheduler_sync = Cell(SchedulerSyncStatus())
        self.stalls: Table[str, tuple[Stall, float]] = Table()  # by pending job: how it is stuck, and since when
        self.sweep = Cell(Sweep())
        self.listing = Cell(Listing())
        self.backlog_since = Cell(math.inf)
        self.proven_at = Cell(0.0)  # when a node last booted well
        self.token_buckets: Table[str, TokenBucket] = Table()
        self.waiting_reasons: Table[Needs, str] = Table()
        self.unmatched_groups: Table[Needs, int] = Table()  # yet to be offered rooms: how many have been passed over
        self.early_reports: Table[str, tuple[Report, ...]] = Table()  # by launch, from instances not yet known
        self.unfilled: Table[tuple[str, str], ReservationShortfall] = Table()  # by role and size
        self.pool_shortfalls: Table[str, tuple[str, str]] = Table()  # by pool: its role, and why it lacks warm nodes
        self.granted_at: Table[str, float] = Table()  # by branch
        self.fill_rates: Table[str, FillRate] = Table()  # by request
        self.clients_heard_at: Table[str, float] = Table()  # by request
        self.growth_calls: Table[tuple[str, str], RetryState] = Table()  # by growth and device
        # Only while there are budgets:
        self.budget_windows: Table[Period, Window] = Table()
        self.tallies: Table[tuple[Period, str], Tally] = Table()  # by period and role
        self.outlays: Table[str, Outlay] = Table()  # by node
        self.spent_budgets: Table[str, str] = Table()  # by role: a clause that says so
        self.budget_retries: Table[str, float] = Table()  # by role: when what it holds back is tried again
        self.unfunded: Table[str, str] = Table()  # by waiting request: why its budgets can't pay for it
        # By disk:
        self.disk_calls: Table[str, RetryState] = Table()
        self.disk_impairments: Table[str, Impairment] = Table()
        # By node:
        self.rooms: Table[str, Room] = Table(self.index.rooms.changed)
        self.unmatched_rooms: Table[str, bool] = Table()  # those that have grown, and are yet to be offered
        self.kept_for: Table[str, Job] = Table()  # closed to all requests but those with its needs
        self.heartbeats: Table[str, Heartbeat] = Table()
        self.member_statuses: Table[str, MemberStatus] = Table()
        self.member_warnings: Table[str, str] = Table()
        self.giving_way: Table[str, Needs] = Table()  # by pool: the job for which it does without its warm nodes
        self.join_waits: Table[str, bool] = Table()  # the nodes not yet to join the scheduler: whether each is ready
        self.impairments: Table[str, Impairment] = Table()
        self.missing_since: Table[str, float] = Table()
        self.console_reports: Table[str, Report] = Table()  # of nodes that have booted and are yet to check in
        self.tunnel_failures: Table[str, TunnelFailure] = Table()
        self.growth_retries: Table[str, GrowthRetry] = Table()
        self.filling_jobs: Table[str, FillingJobs] = Table()
        self.searches: Table[str, RetryState] = Table()
        self.console_reads: Table[str, RetryState] = Table()
        self.terminations: Table[str, RetryState] = Table()

        self.tables: dict[str, Table[Any, Any]] = {
            _STORED_AS.get(name, name): table for name, table in vars(self).items() if isinstance(table, Table)
        }

    @property
    def setup(self) -> Setup:
        return self.setups.value

    @property
    def policy(self) -> DaemonSettings:
        return self.setup.settings.daemon

    @property
    def has_backlog(self) -> bool:
        """Whether there is work that was too much for one step, and has been left to later ones."""
        is_unmatched = self.unmatched_groups or self.unmatched_rooms
        return bool(is_unmatched or self.intake or self.planning.value.commit or self.listing.value.instances)

    @property
    def is_backlog_overdue(self) -> bool:
        """Whether it has lasted so long that placing and planning no longer wait for its end."""
        return self.now >= self.backlog_since.value + BACKLOG_PATIENCE_SECONDS

    def save_node(self, node: Node) -> Node:
        """Save a change that leaves the node in its state; `transitions.move_node` makes the others."""
        assert node.state is self.nodes[node.id].state
        return self.nodes.put(node.id, node)

    def save_request(self, request: Request) -> Request:
        """Save a change that leaves the request in its state; `transitions.move_request` makes the others."""
        assert request.state is self.requests[request.id].state
        return self.requests.put(request.id, request)

    def forget_request(self, request_id: str) -> None:
        self.requests.drop(request_id)
        self.outputs.drop(request_id)

    def save_launch(self, launch: Launch) -> Launch:
        return self.launches.put(launch.id, launch)

    def nodes_named(self, node_ids: Iterable[str]) -> list[Node]:
        """Return the nodes with these ids, skipping any that have been forgotten."""
        return list(filter(None, map(self.nodes.get, node_ids))) if node_ids else []

    def node_of(self, instance_id: str) -> Node | None:
        return self.nodes.get(self.index.node_of_instance.get(instance_id, ""))

    def requests_on(self, node: Node) -> list[Request]:
        return [self.requests[request_id] for request_id in self.index.requests_by_node[node.id]]

    def review_everything(self) -> None:
        self.workqueue.touch(*Topic)
        for node_id in self.nodes:
            self.workqueue.touch_node(node_id)

    def next_number(self, counter: str) -> int:
        return self.counters.put(counter, (self.counters.get(counter) or 0) + 1)

    def record(
        self,
        kind: str,
        message: str,
        about: Node | Request | Launch | str | None = None,
        *,
        principal: str | None = None,
        warning: bool = False,
    ) -> None:
        """Add a sentence to the journal. `about` may be a role."""
        if self.setup.is_replay:
            return
        node = request = role = None
        match about:
            case Request():
                node, request, role = about.node, about.id, about.needs.role
            case Node():
                node, role = about.id, about.role
            case Launch():
                role = about.role
            case str():
                role = about
        number = self.next_number("entry")
        self.entries.append(Entry(number, self.now, kind, message, node, request, role, principal, warning))

    def _request_changed(self, old: Request | None, new: Request | None) -> None:
        request = new or old
        assert request is not None
        self.index.request_changed(request.id, old, new)
        self.workqueue.touch_request(request.id)
        for node_id in (bound_node(old), bound_node(new)):
            if node_id:
                self.workqueue.touch_node(node_id)
        if new and new.state is RequestState.WAITING:
            self.workqueue.due.groups[new.needs] = None
            self.workqueue.touch(Topic.PLAN if old else Topic.DEMAND)

    def _attachment_changed(self, old: Attachment | None, new: Attachment | None) -> None:
        attachment = new or old
        assert attachment is not None
        self.index.attached_to.move(attachment.disk, old.node if old else None, new.node if new else None)
        self.workqueue.touch_node(attachment.node)

    def _growth_changed(self, old: Growth | None, new: Growth | None) -> None:
        if old:
            del self.index.node_of_growth[old.id]
            self.workqueue.touch_node(old.node)
        if new:
            self.index.node_of_growth[new.id] = new.node
            self.workqueue.touch_node(new.node)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        assert node is not None
        self.index.node_changed(node.id, old, new)
        self.workqueue.touch_node(node.id)
