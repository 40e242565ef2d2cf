"""Look-ups that follow from the tables."""

from collections import Counter, OrderedDict
from typing import Generic, TypeVar

from nodemanager.fleet.records import Launch
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.requests import Needs, Request, RequestState
from nodemanager.planning.usage import Usage

K = TypeVar("K")


class Groups(Generic[K]):
    """Ids by key, in order of arrival. No group is empty."""

    def __init__(self) -> None:
        self._groups: dict[K, OrderedDict[str, None]] = {}

    def __getitem__(self, key: K) -> list[str]:
        return list(self._groups.get(key, ()))

    def __contains__(self, key: K) -> bool:
        return key in self._groups

    def __bool__(self) -> bool:
        return bool(self._groups)

    def keys(self) -> list[K]:
        return list(self._groups)

    def count(self, key: K) -> int:
        return len(self._groups.get(key, ()))

    def first(self, key: K) -> str:
        return next(iter(self._groups[key]))

    def move(self, member: str, old: K | None, new: K | None, *, to_front: bool = False) -> None:
        if old == new:
            return
        if old is not None:
            del self._groups[old][member]
            if not self._groups[old]:
                del self._groups[old]
        if new is not None:
            group = self._groups.setdefault(new, OrderedDict())
            group[member] = None
            group.move_to_end(member, last=not to_front)


class Indexes:
    def __init__(self) -> None:
        self.waiting: Groups[Needs] = Groups()
        self.held_on: Groups[str] = Groups()  # requests by the node that they hold room on
        self.requests_in: Groups[RequestState] = Groups()
        self.nodes_in: Groups[NodeState] = Groups()
        self.nodes_of_size: Groups[str] = Groups()  # without those that are gone
        self.nodes_of_launch: Groups[str] = Groups()
        self.node_of_instance: dict[str, str] = {}
        self.launch_of_token: dict[str, str] = {}
        self.unsettled: dict[str, None] = {}
        self.staying: Counter[str] = Counter()  # by size
        self.starting: Counter[str] = Counter()  # by size
        self.held_nodes = 0
        self.unstopped_nodes = 0
        self.usage = Usage()

    def request_changed(self, request_id: str, old: Request | None, new: Request | None) -> None:
        # A request that waits again was here before the rest.
        self.waiting.move(request_id, _waiting_needs(old), _waiting_needs(new), to_front=old is not None)
        self.held_on.move(request_id, held_node(old), held_node(new))
        self.requests_in.move(request_id, old.state if old else None, new.state if new else None)

    def node_changed(self, node_id: str, old: Node | None, new: Node | None) -> None:
        self.nodes_in.move(node_id, old.state if old else None, new.state if new else None)
        self.nodes_of_size.move(node_id, _live_size(old), _live_size(new))
        self.nodes_of_launch.move(node_id, old.launch if old else None, new.launch if new else None)
        if old:
            self._count(old, -1)
            self.node_of_instance.pop(old.instance_id or "", None)
        if new:
            self._count(new, 1)
            if new.instance_id:
                self.node_of_instance[new.instance_id] = node_id

    def launch_changed(self, old: Launch | None, new: Launch | None) -> None:
        if old and not new:
            del self.launch_of_token[old.token_digest]
        if old and not (new and new.order):
            self.unsettled.pop(old.id, None)
        if new:
            self.launch_of_token[new.token_digest] = new.id
            if new.order:
                self.unsettled[new.id] = None

    def _count(self, node: Node, sign: int) -> None:
        if node.state is NodeState.GONE:
            return
        self.usage = self.usage.plus(node.shape, sign)
        self.staying[node.shape.size] += sign * node.staying
        self.starting[node.shape.size] += sign * (node.state is NodeState.LAUNCHING or node.awaits_first_report)
        self.held_nodes += sign * node.held
        self.unstopped_nodes += sign * (node.stop_error is not None)


def held_node(request: Request | None) -> str | None:
    return request.node if request and request.state in (RequestState.PLACED, RequestState.READY) else None


def _waiting_needs(request: Request | None) -> Needs | None:
    return request.needs if request and request.state is RequestState.WAITING else None


def _live_size(node: Node | None) -> str | None:
    return node.shape.size if node and node.state is not NodeState.GONE else None
