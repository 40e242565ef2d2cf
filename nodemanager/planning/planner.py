"""Chooses new nodes for the requests that no running node takes.

Jobs are packed for the sizes that can be had, and the nodes are taken oldest job first. When that uses up a size or a
cap, the rest are packed again. Whatever is then left is tried one job at a time, which gives each refusal its reason.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nodemanager.model.requests import Job, Needs
from nodemanager.model.settings import DaemonSettings, Packing
from nodemanager.model.sizes import Shape, Size
from nodemanager.planning.blocking import claim_on_caps, claim_on_nodes, shape_to_wait_for
from nodemanager.planning.budget import Budget, minimum_nodes, size_limit
from nodemanager.planning.choosing import made_alike, shapes_by_price
from nodemanager.planning.filtering import Room, empty_room, never_fits, room_in
from nodemanager.planning.market import Market, second_best
from nodemanager.planning.offers import Load, amounts_of, kind_of
from nodemanager.planning.problem import Blocked, Plan, PlannedNode, Problem
from nodemanager.planning.scoring import RoomIndex
from nodemanager.planning.usage import Usage, cap_passed

MOST_ROUNDS = 12
# Where max_nodes is too few, larger nodes are used if together they cost at most this much more.
FEWER_NODES_PRICE_RATIO = 1.1


def make_plan(problem: Problem) -> Plan:
    return _Draft(problem).plan()


def plan_from_empty(jobs: Sequence[Job], sizes: Sequence[Size], settings: DaemonSettings) -> Plan:
    """What a daemon that had no nodes would launch, `min_nodes` included."""
    allowed = {size.id: limit for size in sizes if (limit := size_limit(size, 0))}
    default = settings.default_time_limit
    limited = tuple(replace(job, time_limit=job.time_limit or default) if default else job for job in jobs)
    problem = Problem(limited, tuple(sizes), settings.caps, allowed=allowed, packing=settings.packing)
    kept = minimum_nodes(problem, {})
    lasting = Usage()
    for node in kept:
        lasting = lasting.plus(node.shape)
    return _Draft(replace(problem, lasting=lasting), kept).plan()


class _Draft:
    def __init__(self, problem: Problem, kept: Sequence[PlannedNode] = ()) -> None:
        self._problem = problem
        self._budget = Budget(problem)
        self._age = {job.id: number for number, job in enumerate(problem.jobs)}
        self._nodes: list[PlannedNode] = []
        self._markets: dict[Needs, Market] = {}
        self._unplaced: dict[Needs, str] = {}
        self._blocked: Blocked | None = None
        self._open_sizes: list[Size] = []
        self._has_spot = any(size.preemptible for size in problem.sizes)
        for node in kept:
            self._take(node)

    def plan(self) -> Plan:
        jobs = self._into_spare_room(list(self._problem.jobs))
        for _ in range(MOST_ROUNDS):
            placed = self._pack_round(jobs) if jobs else set()
            if not placed:
                break
            jobs = [job for job in jobs if job.id not in placed]
        left = self._into_spare_room(jobs, or_launch=True)
        return Plan(tuple(self._nodes), {job.needs: self._unplaced[job.needs] for job in left}, self._blocked)

    def _pack_round(self, jobs: list[Job]) -> set[str]:
        self._markets = {}
        self._open_sizes = self._budget.open_sizes()
        self._sort_into_markets(jobs)
        loads = sorted(self._loads(), key=lambda pair: min(self._age[job.id] for job in pair[1]))
        nodes = [market.node_for(load) for market, load in loads[: self._budget.nodes_left]]
        placed: set[str] = set()
        for node in made_alike(nodes, self._open_sizes):
            if self._budget.refusal(node.shape):
                break
            self._take(node)
            placed.update(job.id for job in node.jobs)
        return placed

    def _sort_into_markets(self, jobs: list[Job]) -> None:
        """Oldest first, up to one that a cap blocks, or as many as the caps could possibly hold."""
        cores_left = self._budget.nodes_left * max((size.cores for size in self._open_sizes), default=0)
        markets: dict[Needs, Market | None] = {}
        for job in jobs:
            if cores_left <= 0:
                return
            if job.needs not in markets:
                market = self._market(job.needs)
                markets[job.needs] = market if market.can_launch(job.needs) else None
                if not markets[job.needs] and shape_to_wait_for(job.needs, market.every, self._budget):
                    return
            if chosen := markets[job.needs]:
                chosen.jobs.append(job)
                cores_left -= job.needs.cores

    def _loads(self) -> list[tuple[Market, Load]]:
        loads = self._packed(self._problem.packing)
        if len(loads) > self._budget.nodes_left:
            price = _price(loads)
            for surcharge in (0.02, 1.0):
                fewer = self._packed(Packing.TIGHT, surcharge * price / len(loads))
                if len(fewer) < len(loads) and _price(fewer) <= price * FEWER_NODES_PRICE_RATIO:
                    loads = fewer
                if len(loads) <= self._budget.nodes_left:
                    break
        return loads

    def _packed(self, packing: Packing, surcharge: float = 0.0) -> list[tuple[Market, Load]]:
        return [(market, load) for market in self._markets.values() for load in market.pack(packing, surcharge)]

    def _into_spare_room(self, jobs: list[Job], *, or_launch: bool = False) -> list[Job]:
        """Returns the jobs that are still without a node."""
        if not jobs or not (self._nodes or or_launch):
            return jobs
        rooms, left = RoomIndex(), []
        for number in range(len(self._nodes)):
            rooms.changed(None, self._room(number))
        refused: set[Needs] = set()
        for job in jobs:
            if job.needs not in refused and (best := rooms.best(job, 0.0, Packing.TIGHT)):
                number = int(best[0].node)
                self._nodes[number] = replace(self._nodes[number], jobs=(*self._nodes[number].jobs, job))
                rooms.changed(best[0], room_in(best[0], job.needs))
            elif job.needs not in refused and or_launch and self._launch_alone(job):
                rooms.changed(None, self._room(len(self._nodes) - 1))
            else:
                refused.add(job.needs)
                left.append(job)
        return left

    def _launch_alone(self, job: Job) -> bool:
        if self._blocked and self._blocked.shape:
            self._unplaced[job.needs] = self._blocked.reason_for_others
            return False
        shapes = shapes_by_price(np.array(amounts_of(job.needs)), self._market(job.needs).every)
        cheapest = next(shapes, None)
        if cheapest is None:
            self._unplaced[job.needs] = never_fits(job.needs, self._problem.sizes) or ""
            return False
        obstacle, most = self._budget.refusal(cheapest), self._budget.most_worth_paying(cheapest)
        if obstacle is None:
            self._take(
                PlannedNode(cheapest, job.needs.role, (job,), f"{cheapest.size} is the cheapest size that fits.")
            )
            return True
        usable = (shape for shape in shapes if shape.price <= most and not self._budget.refusal(shape))
        if self._open_sizes and (shape := next(usable, None)):
            self._take(PlannedNode(shape, job.needs.role, (job,), second_best(shape, obstacle)))
            return True
        self._refuse(job, obstacle, cheapest)
        return False

    def _refuse(self, job: Job, obstacle: str, cheapest: Shape) -> None:
        offers = self._market(job.needs).every
        on_caps = claim_on_caps(job, offers, self._budget)
        claim = on_caps or claim_on_nodes(job, offers, self._budget)
        self._blocked = on_caps or self._blocked or claim
        if claim is None and (cap := cap_passed(Usage().plus(cheapest), self._problem.caps)):
            self._unplaced[job.needs] = f"It can't run until the cap {cap} is raised: its node alone would pass that."
        else:
            self._unplaced[job.needs] = f"It waits because {obstacle}."

    def _market(self, needs: Needs) -> Market:
        kind = kind_of(needs)
        if kind.preemptible and not self._has_spot:
            kind = replace(kind, preemptible=False)
        if kind not in self._markets:
            self._markets[kind] = Market(kind, self._problem, self._budget, self._open_sizes)
        return self._markets[kind]

    def _take(self, node: PlannedNode) -> None:
        self._budget.spend(node.shape)
        pool = node.jobs[0].needs.pool if node.jobs else None
        self._nodes.append(replace(node, shape=replace(node.shape, pool=pool)) if pool else node)

    def _room(self, number: int) -> Room:
        node = self._nodes[number]
        room = empty_room(str(number), node.shape, node.role, node.zone)
        for job in node.jobs:
            room = room_in(room, job.needs)
        return room


def _price(loads: list[tuple[Market, Load]]) -> float:
    return sum(market.price_of(load) for market, load in loads)
