"""Keeps a dear node out of the scheduler while a job that is about to get a far cheaper one would take it.

Among the nodes that it has, the scheduler prefers the cheaper by their weights. That is no help while the dear node is
the only one up.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

import numpy as np

from nodemanager.fleet.events import SchedulerSynced
from nodemanager.fleet.nodes.capacity import as_if_empty
from nodemanager.fleet.schedulers.members import gang_of, job_id_of
from nodemanager.fleet.state.state import State
from nodemanager.model.nodes import Node
from nodemanager.model.requests import Needs, Request
from nodemanager.model.scheduler import PendingJob
from nodemanager.planning.feasibility import room_in, room_refusal
from nodemanager.planning.offers import amounts_of

# Waiting costs a little too, so it is not done for a job whose own node costs nearly as much.
DEARER_BY = 1.25
MOST_RIVALS = 100  # kinds of job, from the head of each pool's queue

_Rivals = dict[Needs, tuple[int, float, str]]  # a job's place in the queue, the price of its own node, and its id


def review(state: State, event: SchedulerSynced) -> None:
    joining = [node for node in state.nodes_named(state.index.members) if _may_wait(state, node)]
    waits = {}
    if joining:
        places = {job.id: place for place, job in enumerate(event.view.wanted)}
        rivals = _rivals(state, event.view.wanted, places)
        for node in joining:
            if rival := _first_rival(state, node, places, rivals[node.shape.pool]):
                waits[node.id] = rival
    for node_id in state.join_waits.copy().keys() - waits.keys():
        state.join_waits.drop(node_id)
    for node_id, rival in waits.items():
        node = state.nodes[node_id]
        if node.ready_at is not None and not state.join_waits.get(node_id):
            message = f"{node.id} waits to join {state.setup.scheduler_name} until job {rival} has a cheaper node."
            state.record("node.waiting", message, node)
        state.join_waits.put(node_id, node.ready_at is not None)


def _may_wait(state: State, node: Node) -> bool:
    timeout = state.setup.settings.scheduler.start_timeout
    in_time = node.ready_at is None or state.now < node.ready_at + timeout
    return in_time and node.accepts_work and not node.has_served and node.id in state.index.requests_by_node


def _rivals(state: State, queue: Sequence[PendingJob], places: dict[str, int]) -> dict[str | None, _Rivals]:
    rivals: dict[str | None, _Rivals] = defaultdict(dict)
    ranked = ((places.get(job_id_of(request_id), len(places)), request_id) for request_id in state.index.mirrored)
    for place, request_id in sorted(ranked):
        request = state.requests[request_id]
        layouts = queue[place].layouts if place < len(queue) else ()
        on_one_node = (layout.parts[0].needs for layout in layouts if layout.nodes == 1)
        elsewhere = (needs for needs in on_one_node if needs.pool != request.needs.pool and not needs.unservable)
        for needs in (request.needs, *elsewhere):
            known = rivals[needs.pool]
            if needs not in known and len(known) < MOST_RIVALS and (price := _own_price(state, request)):
                known[needs] = place, price, job_id_of(request_id)
    return rivals


def _own_price(state: State, request: Request) -> float | None:
    """Return the price of the node that is coming for this request, or None if none is."""
    needs = request.needs
    if node := state.nodes.get(request.node or ""):
        return None if node.has_served else node.shape.price
    if needs.unservable or needs in state.waiting_reasons:
        return None
    return float(state.setup.offers(needs).prices(np.array(amounts_of(needs))).min(initial=np.inf))


def _first_rival(state: State, node: Node, places: dict[str, int], rivals: _Rivals) -> str | None:
    own = state.requests_on(node)
    # A job of several nodes can't start on the first to join, so then even a job behind it can take that one.
    last = max(len(places) if gang_of(request.id) else places.get(job_id_of(request.id), 0) for request in own)
    own_jobs = {job_id_of(request.id) for request in own}
    whole = as_if_empty(state, node)
    left_over = reduce(room_in, (request.needs for request in own), whole)
    for needs, (place, price, job_id) in rivals.items():
        room = whole if place < last else left_over  # there it would delay nobody, but might keep the node for days
        if job_id not in own_jobs and price * DEARER_BY < node.shape.price and room_refusal(needs, room) is None:
            return job_id
    return None
