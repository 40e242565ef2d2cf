"""The readers' copy of the state. It takes each batch's changes only after they have been stored."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from nodemanager.actors.news import NewsBoard
from nodemanager.actors.oldest_waiting import OldestWaiting
from nodemanager.actors.open_charges import OpenCharges
from nodemanager.actors.report_tokens import ReportTokens
from nodemanager.actors.terms_pages import TermsPages
from nodemanager.fleet.budgets.tallies import standing_of
from nodemanager.fleet.engine import Rows
from nodemanager.fleet.state.indexes import bound_node
from nodemanager.fleet.state.state import State
from nodemanager.fleet.views.read_model import DiskView, NodeView, RequestRank, Status
from nodemanager.model.budgets import Standing, budget_scopes
from nodemanager.model.nodes import Node, NodeLog
from nodemanager.model.requests import Request, RequestState
from nodemanager.planning.usage import branches

_TABLES = (
    "requests",
    "intake",
    "nodes",
    "logs",
    "outputs",
    "heartbeats",
    "impairments",
    "waiting_reasons",
    "claims",
    "weights",
    "quotas",
    "budgets",
    "budget_windows",
    "tallies",
    "spent_budgets",
    "unfunded",
    "reservations",
    "disks",
    "attachments",
    "disk_impairments",
)


class _Owner(NamedTuple):
    """Whose a request is."""

    role: str
    principal: str | None


_IdsByOwner = Mapping[_Owner, list[str]]


def _owner(request: Request) -> _Owner:
    return _Owner(request.needs.role, request.principal)


_OPEN_STATE_RANKS = {RequestState.READY: 0, RequestState.PLACED: 1, RequestState.WAITING: 2}


def _rank(request: Request) -> RequestRank:
    if request.state is RequestState.ENDED:
        return len(_OPEN_STATE_RANKS), -(request.ended_at or 0.0), request.serial, request.id
    return _OPEN_STATE_RANKS[request.state], request.created_at, request.serial, request.id


class ReadModel:
    def __init__(self, state: State, status: Status) -> None:
        self._lock = threading.Lock()
        self._tables: dict[str, dict[Any, Any]] = {name: {} for name in (*_TABLES, "requests_by_node")}
        self._requests_in: dict[RequestState, dict[str, RequestRank]] = {name: {} for name in RequestState}
        self._requests_of: dict[_Owner, set[str]] = {}
        self._oldest_waiting = OldestWaiting()
        self._to_dial: dict[str, Node] = {}
        self.report_tokens = ReportTokens()
        self.report_tokens.update({"launches": state.tables["launches"].copy()})
        self.news = NewsBoard()
        self.terms_pages = TermsPages()
        self._open_charges = OpenCharges()
        self._open_charges.update(state.meters.copy())
        self.setup = state.setup
        self.steps = 0  # rises for as long as the fleet actor works
        self.update({name: state.tables[name].copy() for name in _TABLES}, status)

    def update(self, changes: Rows, status: Status) -> None:
        """Apply a step's changes, from the one writer. Rows are prepared outside the lock, which readers wait for."""
        requests = changes.get("requests", {})
        rows = {name: changes[name] for name in _TABLES if name in changes} | {
            "requests_by_node": self._bindings_after(requests)
        }
        dropped = [(name, key) for name, table in rows.items() for key, row in table.items() if row is None]
        arrivals: dict[RequestState, dict[str, RequestRank]] = defaultdict(dict)
        for request_id, request in requests.items():
            if request:
                arrivals[request.state][request_id] = _rank(request)
        left, joined = self._owner_changes(requests)
        oldest_waiting_at = self._oldest_waiting.after(requests)
        self.report_tokens.update(changes)
        self.terms_pages.update(changes)
        with self._lock:
            for name, table in rows.items():
                self._tables[name].update(table)
            for name, key in dropped:
                del self._tables[name][key]
            for request_state, ranks in self._requests_in.items():
                for request_id in ranks.keys() & requests.keys():
                    del ranks[request_id]
                ranks.update(arrivals[request_state])
            self._regroup(left, joined)
            self._open_charges.update(changes.get("meters", {}))
            self._note_nodes_to_dial(changes.get("nodes", {}))
            self.setup = changes.get("setups", {}).get("", self.setup)
            self.status = status
            self.oldest_waiting_at = oldest_waiting_at
            self.steps += 1
        self.news.update(changes)

    def request_ids(
        self, states: Iterable[RequestState], of_role: Callable[[str], bool] | None = None, principal: str | None = None
    ) -> list[str]:
        with self._lock:
            if of_role is None and principal is None:
                return list(chain.from_iterable(self._requests_in[state] for state in states))
            known = list(self._requests_of)
        owners = [
            owner for owner in known if principal in (None, owner.principal) and (not of_role or of_role(owner.role))
        ]
        with self._lock:
            groups = list(filter(None, map(self._requests_of.get, owners)))
            in_states = [self._requests_in[state].keys() for state in states]
            return list(chain.from_iterable(in_state & ids for in_state in in_states for ids in groups))

    def request_ranks(self, states: Iterable[RequestState], among: set[str] | None = None) -> list[RequestRank]:
        with self._lock:
            tables = [self._requests_in[state] for state in states]
            if among is None:
                return list(chain.from_iterable(ranks.values() for ranks in tables))
            return [ranks[request_id] for ranks in tables for request_id in ranks.keys() & among]

    def request_output(self, request: Request) -> str | None:
        with self._lock:
            latest: Request | None = self._tables["requests"].get(request.id)
            return self._tables["outputs"].get(request.id) if latest and latest.serial == request.serial else None

    def nodes_to_dial(self) -> dict[str, Node]:
        """The nodes that need a tunnel, and whose host keys and address are known."""
        with self._lock:
            return self._to_dial.copy()

    def request(self, request_id: str) -> Request | None:
        with self._lock:
            request: Request | None = self._tables["requests"].get(request_id)
            if request is None or request.state is not RequestState.WAITING:
                return request
            # Like requests share one reason, so that a change of it doesn't rewrite them all.
            reason = self._money_reason(request) or self._tables["waiting_reasons"].get(request.needs)
            for claim in map(self._tables["claims"].get, branches(request.needs.role)):
                if reason is None and claim and claim.blocked.shape:
                    reason = claim.blocked.reason_for(request.needs.role)
        return replace(request, reason=reason) if reason else request

    def _money_reason(self, request: Request) -> str | None:
        spent = next(filter(None, map(self._tables["spent_budgets"].get, budget_scopes(request.needs.role))), None)
        return f"It waits because {spent}." if spent else self._tables["unfunded"].get(request.id)

    def budgets(self, now: float, among: Iterable[str] | None = None) -> dict[str, Standing]:
        """How each budget stands. There are none until the first step has read the ledger."""
        with self._lock:
            budgets, windows = self._rows("budgets", among), self._tables["budget_windows"].copy()
            tallies = self._rows("tallies", None if among is None else [(b.period, b.role) for b in budgets.values()])
        return {
            role: standing_of(budget, windows[budget.period], tallies.get((budget.period, role)), now)
            for role, budget in budgets.items()
            if budget.period in windows
        }

    def cost_of(self, request: Request, now: float) -> float | None:
        with self._lock:  # a share may have been settled since the request was read, and must count once
            latest = self._tables["requests"].get(request.id)
            charges = self._open_charges.of(request.serial)
        settled: float | None = (latest if latest and latest.serial == request.serial else request).settled_cost
        return None if settled is None else settled + sum(each.open_dollars(request.serial, now) for each in charges)

    def node(self, node_id: str) -> NodeView | None:
        with self._lock:
            node: Node | None = self._tables["nodes"].get(node_id)
            heartbeat, impairment = self._tables["heartbeats"].get(node_id), self._tables["impairments"].get(node_id)
            requests = self._tables["requests_by_node"].get(node_id, ())
        if node is None:
            return None
        if node.stop_error:
            node = replace(node, reason=f"{node.reason} The cloud has not yet agreed ({node.stop_error}).")
        elif impairment and node.accepts_work:
            node = replace(node, reason=f"It takes no new work because {impairment.reason}.")
        return NodeView(node, requests, heartbeat.free_bytes if heartbeat else None, heartbeat)

    def node_log(self, node_id: str) -> NodeLog | None:
        with self._lock:
            return self._tables["logs"].get(node_id)

    def table(self, name: str, among: Iterable[str] | None = None) -> dict[str, Any]:
        with self._lock:
            return self._rows(name, among)

    def _rows(self, name: str, among: Iterable[Any] | None) -> dict[Any, Any]:
        table = self._tables[name]
        return table.copy() if among is None else {key: table[key] for key in among if key in table}

    def disks(self) -> dict[str, DiskView]:
        with self._lock:
            disks, attachments, impairments = (
                self._tables[name].copy() for name in ("disks", "attachments", "disk_impairments")
            )
        return {
            name: DiskView(disk, attachments.get(name), impairments[name].reason if name in impairments else None)
            for name, disk in disks.items()
        }

    def _note_nodes_to_dial(self, nodes: Mapping[str, Node | None]) -> None:
        for node_id, node in nodes.items():
            if node and node.needs_tunnel and node.host_keys and (node.public_address or node.address):
                self._to_dial[node_id] = node
            else:
                self._to_dial.pop(node_id, None)

    def _owner_changes(self, requests: Mapping[str, Request | None]) -> tuple[_IdsByOwner, _IdsByOwner]:
        """The requests that leave each owner, and those that join it. An id that is used again can do both."""
        left, joined = defaultdict(list), defaultdict(list)
        for request_id, new in requests.items():
            old = self._tables["requests"].get(request_id)
            if old and new and _owner(old) == _owner(new):
                continue
            if old:
                left[_owner(old)].append(request_id)
            if new:
                joined[_owner(new)].append(request_id)
        return left, joined

    def _regroup(self, left: _IdsByOwner, joined: _IdsByOwner) -> None:
        for owner, ids in left.items():
            self._requests_of[owner].difference_update(ids)
            if not self._requests_of[owner]:
                del self._requests_of[owner]
        for owner, ids in joined.items():
            self._requests_of.setdefault(owner, set()).update(ids)

    def _bindings_after(self, requests: Mapping[str, Request | None]) -> dict[str, tuple[str, ...] | None]:
        """For each node that these changes bear on, the requests that then hold room on it."""
        holds: dict[str, dict[str, None]] = {}

        def on(node_id: str) -> dict[str, None]:
            if node_id not in holds:
                holds[node_id] = dict.fromkeys(self._tables["requests_by_node"].get(node_id, ()))
            return holds[node_id]

        for request_id, request in requests.items():
            old, new = bound_node(self._tables["requests"].get(request_id)), bound_node(request)
            if old and old != new:
                del on(old)[request_id]
            if new and old != new:
                on(new)[request_id] = None
        return {node_id: tuple(ids) or None for node_id, ids in holds.items()}
