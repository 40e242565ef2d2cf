"""Mirrors the scheduler's pending jobs to the other rules as requests.

Such a request only takes up room. It is never ready: it is dropped when its job starts, wherever that is, and it
waits again if the scheduler gives its room to another job. So each job is counted once.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from nodemanager.fleet.backoff import job_backoff
from nodemanager.fleet.events import SchedulerSynced
from nodemanager.fleet.nodes.capacity import as_if_empty
from nodemanager.fleet.requests.binding import wait_again
from nodemanager.fleet.schedulers.gangs import gang_for
from nodemanager.fleet.schedulers.layouts import Chooser
from nodemanager.fleet.schedulers.members import is_schedulable, job_id_of, member_of, request_name
from nodemanager.fleet.schedulers.stalls import watch_for_stall
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.transitions import RequestTransition, move_request
from nodemanager.fleet.state.workqueue import Due, Topic
from nodemanager.model.nodes import Node
from nodemanager.model.requests import Job, Request, RequestState
from nodemanager.model.scheduler import Layout, Limit, Member, Part, PendingJob
from nodemanager.planning.feasibility import room_in, room_refusal

# Only the head of a long queue can be served at once. The rest come into view as it moves.
MOST_REQUESTS = 5_000  # shared evenly by the pools
MOST_COPIES = 1_000
MOST_UNSERVABLE = 500
MOST_HELD_BY_A_LIMIT = 20  # of those, so that one user's long queue doesn't hide the rest


def mirror(state: State, event: SchedulerSynced) -> None:
    jobs = {job.id: job for job in _jobs(state, event.view.wanted)}
    for request_id in list(state.index.mirrored):
        if state.requests[request_id].job != jobs.get(request_id):
            _drop(state, state.requests[request_id])
    pending = {wanted.id: wanted for wanted in event.view.wanted}
    for job in jobs.values():
        if job.id not in state.requests:
            wanted = pending[job_id_of(job.id)]
            serial = state.next_number("request")
            request = Request(job, serial, state.now, job.time_limit, reason="It waits for a node.")
            request = replace(request, principal=wanted.user or None, account=wanted.account or None)
            move_request(state, request, RequestTransition.SUBMIT)
    _put_in_order(state, [state.requests[request_id] for request_id in jobs])
    job_backoff.forgive_all_but(state, set(pending))
    for key in [key for key in state.stalls if key not in pending]:
        state.stalls.drop(key)


def forget_unseen(state: State, due: Due) -> None:
    """Drop the waiting mirrored requests while the queue can't be read.

    Nothing should be launched for them, as their jobs may have started long ago.
    """
    if state.scheduler_sync.value.seen_at is not None and state.scheduler_sync.value.error is None:
        return
    for request_id in list(state.index.mirrored):
        if state.requests[request_id].state is RequestState.WAITING:
            _drop(state, state.requests[request_id])


def unbind_displaced(state: State, due: Due) -> None:
    for node in state.nodes_named(due.nodes):
        if node.member and node.id in state.index.requests_by_node:
            for request in reversed(_displaced(state, node)):
                wait_again(state, request, f"{node.id} no longer has room for it")


def _displaced(state: State, node: Node) -> list[Request]:
    bound = state.requests_on(node)
    if not (node.accepts_work and is_schedulable(state, node)):
        return bound
    member, displaced = member_of(state, node) or Member(), []
    room = room_in(as_if_empty(state, node), member.needs)
    room = replace(room, empty=not member.busy)
    for request in bound:
        if room_refusal(request.needs, room):
            displaced.append(request)
        else:
            room = room_in(room, request.needs)
    return displaced


def _jobs(state: State, queue: tuple[PendingJob, ...]) -> Iterator[Job]:
    chooser, pools = Chooser(state), state.setup.settings.pools
    rooms: dict[str | None, int] = {pool.name: MOST_REQUESTS // len(pools) for pool in pools}
    room_for_unservable, held_by = MOST_UNSERVABLE, Counter[Limit]()
    for wanted in queue:
        layouts = wanted.layouts or (Layout((Part(wanted.needs, wanted.nodes),)),)
        in_view = [layout for layout in layouts if rooms.get(layout.parts[0].needs.pool, 0) > 0]
        limits = [limit for layout in in_view if (limit := chooser.limit_reached(layout))]
        if not in_view or (len(limits) == len(in_view) and held_by[limits[0]] >= MOST_HELD_BY_A_LIMIT):
            continue
        name = request_name(state, wanted.id)
        possible = [layout for layout in in_view if not chooser.misfit(layout.parts)]
        if not possible and len(in_view) < len(layouts):
            continue  # it may yet run in a pool whose queue is too long to reach it
        reason = job_backoff.obstacle(state, wanted.id) if possible else chooser.misfit(layouts[0].parts)
        copies = {} if reason else _take_copies(chooser, possible, name, wanted.copies, rooms)
        if copies:
            gangs = [gang_for(state, copy, layout, wanted.time_limit) for copy, layout in copies.items()]
            as_laid_out = replace(wanted, nodes=len(gangs[0])) if len(gangs[0]) != wanted.nodes else wanted
            reason = watch_for_stall(state, as_laid_out, [[job.id for job in gang] for gang in gangs])
            if reason is None:
                yield from chain.from_iterable(gangs)
                continue
            chooser.give_back(list(copies.values()))
        elif reason is None and (limit := chooser.limit_reached(possible[0])):
            held_by[limit] += 1
            reason = f"It waits its turn under {state.setup.scheduler_name}'s {limit.name}."
        if wanted.id in state.stalls:
            state.stalls.drop(wanted.id)
        if (room_for_unservable := room_for_unservable - 1) >= 0:
            yield Job(name, replace(wanted.needs, unservable=reason), wanted.time_limit)


def _take_copies(
    chooser: Chooser, layouts: list[Layout], name: str, count: int, rooms: dict[str | None, int]
) -> dict[str, Layout]:
    """Lay out, by name, as many copies of a job as the limits and the pools' room for requests allow."""
    copies = {}
    for index in range(min(count, MOST_COPIES)):
        copy = f"{name}#{index + 1}" if index else name
        layout = chooser.take([each for each in layouts if rooms[each.parts[0].needs.pool] > 0], copy)
        if layout is None:
            break
        rooms[layout.parts[0].needs.pool] -= layout.nodes
        copies[copy] = layout
    return copies


def _put_in_order(state: State, by_priority: list[Request]) -> None:
    """Reorder the waiting requests by the scheduler's priority.

    They trade serials among themselves, and so keep their places against other requests.
    """
    waiting = [request for request in by_priority if request.state is RequestState.WAITING]
    moved = False
    for request, serial in zip(waiting, sorted(request.serial for request in waiting), strict=True):
        if moved := moved or request.serial != serial:
            state.requests.drop(request.id)
            move_request(state, replace(request, serial=serial), RequestTransition.SUBMIT)
    if moved:
        state.workqueue.touch(Topic.PLAN)


def _drop(state: State, request: Request) -> None:
    state.requests.drop(request.id)
    state.workqueue.touch(Topic.REVIEW_LAUNCHES)
    if request.needs not in state.index.waiting:
        state.waiting_reasons.drop(request.needs)
