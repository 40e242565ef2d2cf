"""Puts waiting requests on nodes with room, oldest first."""

import heapq
from collections.abc import Iterable, Mapping
from itertools import islice

from nodemanager.fleet.budgets import retries
from nodemanager.fleet.nodes.capacity import room_on
from nodemanager.fleet.provisioning.planner_input import best_room, can_pay_for, job_of
from nodemanager.fleet.requests.binding import bind
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due, Topic
from nodemanager.model.requests import Needs, Request
from nodemanager.planning.feasibility import Room, room_refusal

GROUPS_PER_ROOM = 64
MOST_PASSED_OVER = 50

_Groups = dict[Needs, int]  # how many requests at the head of each have been passed over
_Wanted = Mapping[Needs, list[str]]  # the nodes for whose sake each group is tried


def place(state: State, due: Due) -> None:
    """Bind waiting requests to nodes with room.

    A group that has been refused already is tried again only if a room has grown.
    """
    changed = due.nodes | state.workqueue.due.nodes  # with those that the rules before this one have just changed
    grown = [node_id for node_id in changed if _refresh_room(state, node_id)]
    groups = {needs: 0 for needs in due.groups if needs in state.index.waiting}
    most, commit = state.setup.work_per_step, state.planning.value.commit
    if commit and commit.has_nodes:  # the plan counts on its requests, and on the room that it has left for them
        _put_off(state, groups, grown)
    elif Topic.BACKLOG in due.topics and (state.unmatched_groups or state.unmatched_rooms):
        _put_off(state, groups, grown)
        _match_a_part(state)
    elif len(groups) > most or len(grown) > most or state.unmatched_rooms:  # a newcomer must not take those rooms
        _put_off(state, groups, grown)
    elif groups or grown:
        _put_off(state, *_match(state, groups, grown))


def put_off(state: State) -> None:
    """Leave to later steps the groups that have just gained requests."""
    _put_off(state, dict.fromkeys(state.workqueue.due.groups, 0), ())
    state.workqueue.due.groups.clear()


def carry_on(state: State) -> None:
    state.workqueue.touch(Topic.BACKLOG)


def _put_off(state: State, groups: _Groups, grown: Iterable[str]) -> None:
    for needs, passed_over in groups.items() if state.rooms else ():
        state.unmatched_groups.put(needs, passed_over)
    for node_id in grown if state.index.waiting else ():
        state.unmatched_rooms.put(node_id, True)


def _match_a_part(state: State) -> None:
    """Match the first of the rooms that were put off, or else of the groups. What is unfinished keeps its place."""
    most = state.setup.work_per_step
    grown = list(islice(state.unmatched_rooms, most))
    groups = {needs: state.unmatched_groups[needs] for needs in islice(state.unmatched_groups, 0 if grown else most)}
    still_waiting = {needs: passed_over for needs, passed_over in groups.items() if needs in state.index.waiting}
    groups_left, rooms_left = _match(state, still_waiting, grown)
    for needs in groups:
        if needs in groups_left:
            state.unmatched_groups.put(needs, groups_left[needs])
        else:
            state.unmatched_groups.drop(needs)
    for node_id in grown:
        if node_id not in rooms_left:
            state.unmatched_rooms.drop(node_id)
            state.workqueue.touch_node(node_id)  # it may now be found to be unneeded


def _match(state: State, groups: _Groups, grown: list[str]) -> tuple[_Groups, list[str]]:
    """Offer every room to these groups, and the grown rooms to others. Returns those that the step had no time for."""
    tries_left = state.setup.work_per_step
    while state.rooms and state.index.waiting:
        wanted = _groups_for(state, grown) if len(groups) < len(state.index.waiting) else {}
        heads = (dict.fromkeys(wanted, 0) | groups).items()
        queue = [entry for needs, passed_over in heads for entry in _next_of(state, needs, passed_over)]
        heapq.heapify(queue)
        filled: set[str] = set()
        while queue and state.rooms:
            if tries_left <= 0 and (filled or not grown):  # rooms start afresh, so they must have made some headway
                left = {state.requests[request_id].needs: passed_over for _, request_id, passed_over in queue}
                return {needs: left[needs] for needs in groups if needs in left}, grown
            _, request_id, passed_over = heapq.heappop(queue)
            request = state.requests[request_id]
            if request.needs not in groups and _has_lost_its_rooms(state, request.needs, wanted):
                continue
            tries_left -= 1
            if best := best_room(state, job_of(request)):
                _settle(state, request, *best, filled)
                # One with a shorter time limit may be worth placing where this one was not.
                for entry in _next_of(state, request.needs, passed_over + (not best[1])):
                    heapq.heappush(queue, entry)
        # Each room was shown only the oldest groups, and what is left of it may suit others.
        grown, groups = [node_id for node_id in grown if node_id in filled], {}
        if not grown or len(state.index.waiting) <= GROUPS_PER_ROOM:
            break
    return {}, []


def _groups_for(state: State, node_ids: list[str]) -> _Wanted:
    """Return the groups that these rooms may suit. Where few wait, each is tried whichever room has grown."""
    if node_ids and len(state.index.waiting) <= GROUPS_PER_ROOM:
        return {needs: [] for needs in state.index.waiting}
    wanted: dict[Needs, list[str]] = {}
    for room in filter(None, map(state.rooms.get, node_ids)):
        for needs in state.index.oldest_groups_within(room, GROUPS_PER_ROOM):
            wanted.setdefault(needs, []).append(room.node)
    return wanted


def _has_lost_its_rooms(state: State, needs: Needs, wanted: _Wanted) -> bool:
    """True if older requests have taken the rooms that this group was to be tried for."""
    node_ids = wanted[needs]
    return bool(node_ids) and all(room_refusal(needs, room) for room in filter(None, map(state.rooms.get, node_ids)))


def _settle(state: State, request: Request, room: Room, worth_taking: bool, filled: set[str]) -> None:
    if worth_taking:
        reason = f"{room.node} ({room.shape.size}) has room, so no new node is needed."
        bind(state, request, state.nodes[room.node], reason)
        _refresh_room(state, room.node)
        filled.add(room.node)
    elif state.budgets and not can_pay_for(state, job_of(request), room):
        retries.note_refusal(state, request.needs.role)


def _next_of(state: State, needs: Needs, passed_over: int) -> list[tuple[int, str, int]]:
    ids = state.index.waiting.part(needs, passed_over, 1) if passed_over < MOST_PASSED_OVER else []
    return [(state.requests[request_id].serial, request_id, passed_over) for request_id in ids]


def _refresh_room(state: State, node_id: str) -> bool:
    """Update the node's room, and return True if it may now suit a request that it refused before."""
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
        (
            new.cores > old.cores
            or new.ram_bytes > old.ram_bytes
            or new.scratch_bytes > old.scratch_bytes
            or new.gpus > old.gpus
            or new.reach_bytes > old.reach_bytes
        )
        or new.empty > old.empty
        or new.can_grow > old.can_grow
        or new.can_run_commands > old.can_run_commands
        or new.kept_for != old.kept_for
    )
