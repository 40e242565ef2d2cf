"""Chooses new nodes for the requests that no running node can take."""

from nodemanager.model.quantities import counted, format_price
from nodemanager.model.requests import Job, Needs
from nodemanager.model.shaping import shape_of
from nodemanager.model.sizes import Shape, Size
from nodemanager.planning.budget import Budget
from nodemanager.planning.filtering import Room, never_fits, size_refusal
from nodemanager.planning.problem import Plan, PlannedNode, Problem
from nodemanager.planning.scoring import best_room, room_in


def make_plan(problem: Problem) -> Plan:
    """Oldest first, each job shares a node already planned, or else gets the cheapest that fits."""
    budget = Budget(problem)
    rooms: dict[str, Room] = {}
    planned: dict[str, tuple[Shape, list[Job], str]] = {}
    unplaced: dict[Needs, str] = {}
    for job in problem.jobs:
        needs = job.needs
        if needs in unplaced:
            continue
        room = best_room(needs, rooms.values())
        if room is None:
            shape, reason = _choose(needs, problem.sizes, budget)
            if shape is None:
                unplaced[needs] = reason
                continue
            budget.spend(shape)
            room = _empty_room(str(len(planned)), shape, needs.role)
            planned[room.node] = (shape, [], reason)
        planned[room.node][1].append(job)
        rooms[room.node] = room_in(room, needs)
        if not rooms[room.node].cores:
            del rooms[room.node]
    nodes = (PlannedNode(shape, jobs[0].needs.role, tuple(jobs), reason) for shape, jobs, reason in planned.values())
    return Plan(tuple(nodes), unplaced)


def _choose(needs: Needs, sizes: tuple[Size, ...], budget: Budget) -> tuple[Shape | None, str]:
    shapes = [shape_of(size, needs.scratch_bytes) for size in sizes if size_refusal(needs, size) is None]
    if not shapes:
        return None, never_fits(needs, sizes) or ""
    shapes.sort(key=lambda shape: shape.price)
    obstacle = budget.refusal(shapes[0])
    most = budget.most_worth_paying(shapes[0])
    chosen = next((shape for shape in shapes if shape.price <= most and budget.refusal(shape) is None), None)
    if chosen is None:
        return None, f"It waits because {obstacle}."
    price = format_price(chosen.price)
    if obstacle:
        return chosen, f"{chosen.size} is the cheapest size to be had, at {price}, because {obstacle}."
    if len(shapes) == 1:
        return chosen, f"{chosen.size} is the only size that fits, at {price}."
    return chosen, (
        f"{chosen.size} is the cheapest of {counted(len(shapes), 'size')} that fit, at {price}; "
        f"next is {shapes[1].size} at {format_price(shapes[1].price)}."
    )


def _empty_room(name: str, shape: Shape, role: str) -> Room:
    return Room(name, shape, role, shape.cores, shape.ram_bytes, shape.scratch_bytes, shape.gpus, True, False)
