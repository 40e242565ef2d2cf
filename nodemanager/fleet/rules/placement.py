"""Puts waiting requests on nodes with room, and makes them ready once their node is."""

import heapq
from dataclasses import replace
from posixpath import join

from nodemanager.fleet import lifecycle
from nodemanager.fleet.agenda import Due
from nodemanager.fleet.holds import reserve, wait_again
from nodemanager.fleet.rooms import awaits_word, health_of, room_on, scratch_free_now
from nodemanager.fleet.state import State
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.quantities import format_seconds
from nodemanager.model.reports import REQUESTS_FOLDER
from nodemanager.model.requests import Needs, Request, RequestState
from nodemanager.planning.filtering import Room
from nodemanager.planning.scoring import best_room

# How long a ready node may take to clear old files and make a directory: about what a new node would take.
PREPARE_SECONDS = 120.0


def place(state: State, due: Due) -> None:
    """A group that has waited has been refused by every room already, so it is offered only those that grew."""
    changed = due.nodes | state.agenda.due.nodes  # with those that the rules before this one have just changed
    grown = [node_id for node_id in changed if _refresh_room(state, node_id)]
    waiting = state.index.waiting
    groups = waiting.keys() if grown else [needs for needs in due.groups if needs in waiting]
    queue = [_head(state, needs) for needs in groups]
    heapq.heapify(queue)
    while queue and state.rooms:
        _, request_id = heapq.heappop(queue)
        request = state.requests[request_id]
        offered = state.rooms.values() if request.needs in due.groups else filter(None, map(state.rooms.get, grown))
        if room := best_room(request.needs, offered):
            reason = f"{room.node} ({room.shape.size}) has room, so no new node is needed."
            reserve(state, request, state.nodes[room.node], reason)
            _refresh_room(state, room.node)
            if request.needs in waiting:
                heapq.heappush(queue, _head(state, request.needs))


def make_ready(state: State, due: Due) -> None:
    for node in state.nodes_named(due.nodes):
        if node.ready_at is None:
            continue
        for request in state.requests_on(node):
            if request.state is RequestState.PLACED:
                _advance(state, request, state.nodes[node.id])


def _advance(state: State, request: Request, node: Node) -> None:
    has_space = request.needs.scratch_bytes <= scratch_free_now(state, node)
    has_directory = not node.confirms_directories or request.directory in health_of(state, node).directories
    since = max(request.placed_at or 0, node.ready_at or 0, state.sight.value.watching_since)
    if trouble := state.troubles.get(node.id):
        wait_again(state, request, f"{node.id} takes no new work: {trouble.reason}")
    elif awaits_word(state, node):
        pass  # a report or its silence will bring the node up again
    elif has_space and has_directory:
        _begin(state, request, node)
    elif not has_space and not node.leftovers:
        wait_again(state, request, f"{node.id} has less scratch free than it needs")
    elif since + PREPARE_SECONDS > state.now:
        state.agenda.wake_node(node.id, since + PREPARE_SECONDS)
    else:
        because = f"{node.id} did not get the scratch ready within {format_seconds(PREPARE_SECONDS)}"
        if node.state is NodeState.READY:
            lifecycle.drain(state, node, because)
        wait_again(state, request, because)


def _begin(state: State, request: Request, node: Node) -> None:
    path = join(node.mount_point, REQUESTS_FOLDER, request.directory) if request.directory else node.mount_point
    ready = state.save_request(replace(request, state=RequestState.READY, scratch_path=path, ready_at=state.now))
    state.record("request.ready", f"Request {request.id} is ready on {node.id}, in {path}.", ready)


def _head(state: State, needs: Needs) -> tuple[int, str]:
    request = state.requests[state.index.waiting.first(needs)]
    return request.serial, request.id


def _refresh_room(state: State, node_id: str) -> bool:
    """True if the room may now suit a request that it refused before."""
    node, old = state.nodes.get(node_id), state.rooms.get(node_id)
    room = room_on(state, node) if node else None
    if room is None:
        state.rooms.drop(node_id)
        return False
    if room != old:
        state.rooms.put(node_id, room)
    return old is None or _has_grown(old, room)


def _has_grown(old: Room, new: Room) -> bool:
    return (
        new.cores > old.cores
        or new.ram_bytes > old.ram_bytes
        or new.scratch_bytes > old.scratch_bytes
        or new.gpus > old.gpus
    ) or new.empty > old.empty
