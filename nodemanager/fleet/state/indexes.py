"""Indexes over the tables, which are updated whenever a row changes."""

from collections import Counter, OrderedDict
from collections.abc import Iterator, KeysView
from itertools import islice
from typing import Generic, NamedTuple, TypeVar
from zlib import crc32

from nodemanager.fleet.state.role_indexes import RoleIndexes
from nodemanager.fleet.state.rows import BatchPart, Launch
from nodemanager.model.budgets import Budget, Period
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.quantities import GIB
from nodemanager.model.quota import Reservation
from nodemanager.model.requests import Job, Needs, Request, RequestState
from nodemanager.model.sizes import Shape
from nodemanager.planning.feasibility import Room
from nodemanager.planning.offers import amounts_of
from nodemanager.planning.scoring import RoomIndex
from nodemanager.planning.usage import FLEET, NOTHING, Usage, charge
from nodemanager.planning.vectors import Vectors

K = TypeVar("K")


class Groups(Generic[K]):
    """Ids by key, in order of arrival. No group is empty."""

    def __init__(self) -> None:
        self._groups: dict[K, OrderedDict[str, None]] = {}

    def __getitem__(self, key: K) -> list[str]:
        return list(self._groups.get(key, ()))

    def __contains__(self, key: K) -> bool:
        return key in self._groups

    def __len__(self) -> int:
        return len(self._groups)

    def __iter__(self) -> Iterator[K]:
        return iter(self._groups)

    def keys(self) -> KeysView[K]:
        return self._groups.keys()

    def count(self, key: K) -> int:
        return len(self._groups.get(key, ()))

    def first(self, key: K) -> str:
        return next(iter(self._groups[key]))

    def part(self, key: K, start: int, count: int) -> list[str]:
        return list(islice(self._groups.get(key, ()), start, start + count))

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


class Accepted(NamedTuple):
    """A job that is yet to become a request, and the part of a batch that has it."""

    job: Job
    part: str


class Indexes:
    def __init__(self) -> None:
        self.accepted: dict[str, Accepted] = {}  # by id
        self.waiting: Groups[Needs] = Groups()
        self.waiting_in: Groups[str] = Groups()  # by role
        self.waiting_for_disks: dict[Needs, None] = {}
        self.disk_users: Counter[str] = Counter()  # of accepted jobs, and requests that have not ended
        self.attached_to: Groups[str] = Groups()  # disks by node
        self.requests_by_node: Groups[str] = Groups()  # requests by the node that they are bound to
        self.requests_in: Groups[RequestState] = Groups()
        self.nodes_in: Groups[NodeState] = Groups()
        self.nodes_of_size: Groups[str] = Groups()  # without those that are gone
        self.nodes_of_role: Groups[str] = Groups()  # likewise
        self.nodes_of_launch: Groups[str] = Groups()
        self.slots_of_launch: Groups[str] = Groups()  # those of them that have no instance yet
        self.node_of_instance: dict[str, str] = {}
        self.launch_of_token: dict[str, str] = {}
        self.node_of_growth: dict[str, str] = {}
        self.unsettled: dict[str, None] = {}
        self.warm: Counter[tuple[str, str]] = Counter()  # by role and size: those that are kept warm
        self.warm_shapes: Counter[tuple[str, Shape]] = Counter()  # the same nodes, by role and shape
        self.warm_in_pool: Counter[str] = Counter()  # a pool's warm nodes, which are in neither of those
        self.warm_pool_shapes: Counter[Shape] = Counter()  # the same nodes, by shape
        self.reserved: Counter[tuple[str, str]] = Counter()
        self.budget_periods: Counter[Period] = Counter()
        self.held_nodes = 0
        self.limited: Groups[str] = Groups()  # nodes in service, by their limitation
        self.idle_requests: dict[str, str] = {}  # the role of each running request that seems to be forgotten
        self.stunted_requests: dict[str, None] = {}  # the running requests whose growth is refused
        self.unfetched: dict[str, None] = {}  # the running requests that hold a finished command's results
        self.unstopped_nodes = 0
        self.usage_of: dict[str, Usage] = {}  # by branch
        self.held_usage_of: dict[str, Usage] = {}
        self.mirrored: dict[str, None] = {}  # the requests that stand for the scheduler's jobs
        self.members: dict[str, None] = {}  # the nodes that are, or will be, in that scheduler
        self.node_of_member: dict[str, str] = {}
        self.kept_names: dict[str, None] = {}  # the nodes whose names that scheduler keeps
        self.wasted: Groups[str] = Groups()  # by the scheduler's job: a node for each try that it has wasted
        self.roles = RoleIndexes(self.usage_of, self.reserved, self.warm)
        self.rooms = RoomIndex()
        self._demand: Vectors[Needs] = Vectors(6)  # each waiting group's amounts, role and age

    @property
    def usage(self) -> Usage:
        return self.usage_of.get(FLEET, NOTHING)

    def oldest_groups_within(self, room: Room, most: int) -> list[Needs]:
        """Return up to `most` of the oldest waiting groups whose role and amounts suit this room."""
        free = (room.cores, room.ram_bytes / GIB, room.gpus, room.scratch_bytes / GIB)
        columns = self._demand.columns
        fits = columns[4] == _role_number(room.role)
        for column, amount in zip(columns, free, strict=False):
            fits &= column <= amount
        (slots,) = fits.nonzero()
        if len(slots) > most:
            slots = slots[columns[5, slots].argpartition(most)[:most]]
        return [self._demand.keys[slot] for slot in slots]

    def _note_warnings(self, request_id: str, old: Request | None, new: Request | None) -> None:
        if new and new.idle_warned and new.state is RequestState.READY:
            self.idle_requests[request_id] = new.needs.role
        elif old and old.idle_warned:
            self.idle_requests.pop(request_id, None)
        if new and new.growth_reason:
            self.stunted_requests[request_id] = None
        elif old and old.growth_reason:
            del self.stunted_requests[request_id]
        if new and new.command and new.command.holds_results and new.state is RequestState.READY:
            self.unfetched[request_id] = None
        elif old and old.command:
            self.unfetched.pop(request_id, None)

    def request_changed(self, request_id: str, old: Request | None, new: Request | None) -> None:
        self._note_warnings(request_id, old, new)
        if new and new.needs.pool:
            self.mirrored[request_id] = None
        elif old and old.needs.pool:
            del self.mirrored[request_id]
        waited, waits = _waiting_needs(old), _waiting_needs(new)
        # A request that waits again was here before the rest.
        self.waiting.move(request_id, waited, waits, to_front=old is not None)
        if waited and waited not in self.waiting:
            self._demand.drop(waited)
            self.waiting_for_disks.pop(waited, None)
        self.waiting_in.move(
            request_id, waited.role if waited else None, waits.role if waits else None, to_front=old is not None
        )
        self.roles.waiter_moved(waited.role if waited else None, waits.role if waits else None)
        if (old and old.needs.disks) or (new and new.needs.disks):
            self._disk_user_changed(old, new)
        if new and waits and self.waiting.first(waits) == request_id:
            self._demand.put(waits, (*amounts_of(waits), _role_number(waits.role), new.serial))
        self.requests_by_node.move(request_id, bound_node(old), bound_node(new))
        self.requests_in.move(
            request_id, old.state if old else None, new.state if new else None, to_front=bool(old and waits)
        )

    def _disk_user_changed(self, old: Request | None, new: Request | None) -> None:
        if waits := _waiting_needs(new):
            self.waiting_for_disks[waits] = None
        if new and new.state is not RequestState.ENDED:
            self.disk_users += Counter(new.needs.disks)
        if old and old.state is not RequestState.ENDED:
            self.disk_users -= Counter(old.needs.disks)

    def batch_part_changed(self, old: BatchPart | None, new: BatchPart | None) -> None:
        if old:
            for job in old.jobs:
                del self.accepted[job.id]
            self.disk_users -= Counter(name for job in old.jobs for name in job.needs.disks)
        if new:
            self.accepted.update({job.id: Accepted(job, new.id) for job in new.jobs})
            self.disk_users += Counter(name for job in new.jobs for name in job.needs.disks)

    def budget_changed(self, old: Budget | None, new: Budget | None) -> None:
        for budget, sign in ((old, -1), (new, 1)):
            if budget:
                _add(self.budget_periods, budget.period, sign)

    def reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        for reservation, sign in ((old, -1), (new, 1)):
            if reservation:
                _add(self.reserved, (reservation.role, reservation.size), sign * reservation.count)
                self.roles.count_reservation(reservation, sign)
        self.roles.reservation_changed(old, new)

    def node_changed(self, node_id: str, old: Node | None, new: Node | None) -> None:
        self.nodes_in.move(node_id, old.state if old else None, new.state if new else None)
        self.nodes_of_size.move(node_id, _live_size(old), _live_size(new))
        self.nodes_of_role.move(node_id, _live_role(old), _live_role(new))
        self.roles.user_moved(_live_role(old), _live_role(new))
        self.limited.move(node_id, _limitation(old), _limitation(new))
        self.nodes_of_launch.move(node_id, old.launch if old else None, new.launch if new else None)
        self.slots_of_launch.move(node_id, _awaited_launch(old), _awaited_launch(new))
        if old:
            self._count(old, -1)
            self.node_of_instance.pop(old.instance_id or "", None)
        if new:
            self._count(new, 1)
            if new.instance_id:
                self.node_of_instance[new.instance_id] = node_id
        self._member_changed(old, new)
        self._departure_changed(old, new)
        self._recharge(old if _live_role(old) else None, new if _live_role(new) else None)

    def _recharge(self, old: Node | None, new: Node | None) -> None:
        if old and new and old.shape is new.shape:
            return
        for node, sign in ((old, -1), (new, 1)):
            if node:
                charge(self.usage_of, node.role, node.shape, sign)
                self.roles.usage_changed(node.role)

    def _member_changed(self, old: Node | None, new: Node | None) -> None:
        if old and old.member and not new:
            del self.node_of_member[old.member]
        if new and new.member:
            self.node_of_member[new.member] = new.id
        if new and new.member and new.state is not NodeState.GONE:
            self.members[new.id] = None
        elif old:
            self.members.pop(old.id, None)

    def _departure_changed(self, old: Node | None, new: Node | None) -> None:
        if new and new.name_kept:
            self.kept_names[new.id] = None
        elif old and old.name_kept:
            del self.kept_names[old.id]
        if (old and old.waste) is not (new and new.waste):
            if old and old.waste:
                for job in old.waste.jobs:
                    self.wasted.move(old.id, job, None)
            if new and new.waste:
                for job in new.waste.jobs:
                    self.wasted.move(new.id, None, job)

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
        if node.warm and node.accepts_work and node.shape.pool:
            _add(self.warm_in_pool, node.shape.pool, sign)
            _add(self.warm_pool_shapes, node.shape, sign)
        elif node.warm and node.accepts_work:
            _add(self.warm, (node.role, node.shape.size), sign)
            self.roles.warm_changed((node.role, node.shape.size))
            _add(self.warm_shapes, (node.role, node.shape), sign)
        if node.held:
            self.held_nodes += sign
            charge(self.held_usage_of, node.role, node.shape, sign)
        self.unstopped_nodes += sign * (node.stop_error is not None)


def bound_node(request: Request | None) -> str | None:
    """Return the id of the node on which the request has room, if any."""
    return request.node if request and request.state in (RequestState.PLACED, RequestState.READY) else None


def _add(counts: Counter[K], key: K, amount: int) -> None:
    counts[key] += amount
    if not counts[key]:
        del counts[key]


def _role_number(role: str) -> int:
    return crc32(role.encode())


def _waiting_needs(request: Request | None) -> Needs | None:
    return request.needs if request and request.state is RequestState.WAITING else None


def _live_role(node: Node | None) -> str | None:
    return node.role if node and node.state is not NodeState.GONE else None


def _awaited_launch(node: Node | None) -> str | None:
    return node.launch if node and node.state is NodeState.LAUNCHING else None


def _live_size(node: Node | None) -> str | None:
    return node.shape.size if node and node.state is not NodeState.GONE else None


def _limitation(node: Node | None) -> str | None:
    return node.limitation if node and node.in_service else None
