"""The readers' copy of the state. It takes each batch's changes only after they have been stored."""

import threading
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

from nodemanager.fleet.engine import Rows
from nodemanager.fleet.indexes import Groups, held_node
from nodemanager.fleet.snapshot import NodeView, Status
from nodemanager.fleet.state import State
from nodemanager.model.nodes import Node, NodeLog
from nodemanager.model.requests import Request, RequestState

_TABLES = ("requests", "nodes", "logs", "health", "troubles", "waiting_reasons")


class Published:
    def __init__(self, state: State, status: Status) -> None:
        self._lock = threading.Lock()
        self._tables: dict[str, dict[Any, Any]] = {name: {} for name in _TABLES}
        self._held_on: Groups[str] = Groups()
        self._requests_in: dict[RequestState, set[str]] = {name: set() for name in RequestState}
        self.setup = state.setup
        self.update({name: {key: state.tables[name][key] for key in state.tables[name]} for name in _TABLES}, status)

    def update(self, changes: Rows, status: Status) -> None:
        with self._lock:
            for key, request in changes.get("requests", {}).items():
                self._index(key, self._tables["requests"].get(key), request)
            for name, table in self._tables.items():
                for key, row in changes.get(name, {}).items():
                    if row is None:
                        table.pop(key, None)
                    else:
                        table[key] = row
            self.setup = changes.get("setups", {}).get("", self.setup)
            self.status = status

    def request_ids(self, states: Iterable[RequestState]) -> list[str]:
        with self._lock:
            return list(chain.from_iterable(self._requests_in[state] for state in states))

    def node_ids(self) -> list[str]:
        with self._lock:
            return list(self._tables["nodes"])

    def request(self, request_id: str) -> Request | None:
        with self._lock:
            request: Request | None = self._tables["requests"].get(request_id)
            if request is None or request.state is not RequestState.WAITING:
                return request
            # Like requests share one reason, so that a change of it doesn't rewrite them all.
            reason = self._tables["waiting_reasons"].get(request.needs)
        return replace(request, reason=reason) if reason else request

    def node(self, node_id: str) -> NodeView | None:
        with self._lock:
            node: Node | None = self._tables["nodes"].get(node_id)
            health, trouble = self._tables["health"].get(node_id), self._tables["troubles"].get(node_id)
            requests = tuple(self._held_on[node_id])
        if node is None:
            return None
        if node.stop_error:
            node = replace(node, reason=f"{node.reason} The cloud has not yet agreed ({node.stop_error}).")
        elif trouble and node.staying:
            node = replace(node, reason=f"It takes no new work because {trouble.reason}.")
        return NodeView(node, requests, health.free_bytes if health else None)

    def node_log(self, node_id: str) -> NodeLog | None:
        with self._lock:
            return self._tables["logs"].get(node_id)

    def _index(self, request_id: str, old: Request | None, new: Request | None) -> None:
        self._held_on.move(request_id, held_node(old), held_node(new))
        if old:
            self._requests_in[old.state].remove(request_id)
        if new:
            self._requests_in[new.state].add(request_id)
