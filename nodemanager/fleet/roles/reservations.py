"""Makes and ends reservations. Their nodes are launched and kept as a size's min_nodes are."""

from nodemanager.fleet.events import Refusal, RefusedError, RemoveReservation, SetReservation
from nodemanager.fleet.roles import claims
from nodemanager.fleet.roles.depth import check_depth
from nodemanager.fleet.roles.usage import promises
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due, Topic
from nodemanager.model.quantities import counted, format_time
from nodemanager.model.quota import Reservation
from nodemanager.model.roles import any_matches
from nodemanager.model.sizes import Size
from nodemanager.planning.offers import smallest_shape

MAX_RESERVATIONS = 10_000


def reserve(state: State, event: SetReservation) -> bool:
    new, old = event.reservation, state.reservations.get(event.reservation.id)
    if old and not any_matches(event.roles, old.role):
        raise RefusedError(Refusal.CONFLICT, f"The id {new.id} is taken; use another.")
    if new == old:
        return False
    check_depth(state, (new.role,))
    size = state.setup.sizes_by_id.get(new.size)
    if size is None:
        raise RefusedError(Refusal.INVALID, f"There is no size named {new.size}.")
    if new.until is not None and new.until <= state.now:
        raise RefusedError(Refusal.INVALID, f"The time until, {format_time(new.until)}, has passed.")
    if conflict := _conflict(state, new, old, size):
        raise RefusedError(Refusal.CONFLICT, f"Reservation {new.id} can't be kept: {conflict}.")
    state.reservations.put(new.id, new)
    if new.until is not None:
        state.workqueue.wake(Topic.RESERVATIONS, new.until)
    until = "" if new.until is None else f" until {format_time(new.until)}"
    message = f"Reservation {new.id} keeps {counted(new.count, 'node')} of {new.size} for role {new.role}{until}."
    state.record("reservation.set", message, new.role, principal=event.principal)
    for reservation in filter(None, (old, new)):
        _look_again(state, reservation)
    return old is None


def unreserve(state: State, event: RemoveReservation) -> None:
    reservation = state.reservations.get(event.reservation)
    if reservation is None or not any_matches(event.roles, reservation.role):
        raise RefusedError(Refusal.NOT_FOUND, f"There is no reservation {event.reservation}.")
    _end(state, reservation, "it was removed", event.principal)


def expire(state: State, due: Due) -> None:
    if Topic.RESERVATIONS not in due.topics:
        return
    for reservation in list(state.reservations.values()):
        if reservation.until is not None and reservation.until <= state.now:
            _end(state, reservation, "its time ran out")
        elif reservation.until is not None:
            state.workqueue.wake(Topic.RESERVATIONS, reservation.until)


def _end(state: State, reservation: Reservation, because: str, principal: str | None = None) -> None:
    state.reservations.drop(reservation.id)
    message = f"Reservation {reservation.id} ended because {because}."
    state.record("reservation.ended", message, reservation.role, principal=principal)
    _look_again(state, reservation)


def _look_again(state: State, reservation: Reservation) -> None:
    for node_id in state.index.nodes_of_role[reservation.role]:
        state.workqueue.touch_node(node_id)
    claims.reconsider(state)
    claims.review_launches(state)


def _conflict(state: State, new: Reservation, old: Reservation | None, size: Size) -> str | None:
    """Say what would prevent this reservation even if every node that is free to end had ended."""
    if old is None and len(state.reservations) >= MAX_RESERVATIONS:
        return f"there are at most {MAX_RESERVATIONS:,} reservations"
    if any(not disk.spec.is_usable_by(new.role) for disk in size.imports):
        return f"size {size.id} has a disk that is not shared with role {new.role}"
    if old and (old.role, old.size) == (new.role, new.size) and new.count <= old.count:
        return None
    of_size = sum(count for (_, name), count in state.setup.min_nodes.items() if name == size.id)
    of_size += state.index.roles.reserved_of_size[size.id]
    of_size += new.count - (old.count if old and old.size == size.id else 0)
    if size.max_nodes is not None and of_size > size.max_nodes:
        return f"size {size.id} has max_nodes = {size.max_nodes}"
    if of_size > 1 and any(disk.spec.volume_id for disk in size.imports):
        return f"size {size.id} has a volume, which only one node can have"
    shape = smallest_shape(size)
    others = [(new.role, shape, new.count - 1)]
    if old and old.size in state.setup.sizes_by_id:
        others.append((old.role, smallest_shape(state.setup.sizes_by_id[old.size]), -old.count))
    with promises(state) as shares, shares.with_nodes(others):
        bound = shares.obstacle(new.role, shape)
    return bound and (bound.reason if bound.for_guarantees else f"the nodes kept warm would pass {bound.name}")
