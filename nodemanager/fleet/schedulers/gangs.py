"""Makes the requests for one copy of a pending job, and keeps those of a multi-node job in one zone."""

from dataclasses import replace

from nodemanager.fleet.backoff import subnets
from nodemanager.fleet.schedulers.layouts import named_parts
from nodemanager.fleet.state.state import State
from nodemanager.model.requests import Job, Needs, RequestState
from nodemanager.model.scheduler import Layout
from nodemanager.planning.feasibility import size_refusal


def gang_for(state: State, name: str, layout: Layout, time_limit: float | None) -> list[Job]:
    """Return the requests for one copy of a job. Those of a multi-node job get a node each, all in one zone."""
    parts = named_parts(name, layout)
    if len(parts) == 1:
        return [Job(name, layout.parts[0].needs, time_limit)]
    zone = _zone_for(state, layout, [request_id for request_id, _ in parts])
    in_gang = {needs: replace(needs, exclusive=True, zone=zone) for needs, _ in layout.parts}
    return [Job(request_id, in_gang[needs], time_limit) for request_id, needs in parts]


def _zone_for(state: State, layout: Layout, gang: list[str]) -> str | None:
    """Choose the zone of a multi-node job. It changes only while a part has no node."""
    known = [request for request in map(state.requests.get, gang) if request]
    zone = known[0].needs.zone if known else None
    if zone is None or any(request.state is RequestState.WAITING for request in known):
        first, *others = (_open_zones(state, needs) for needs, _ in layout.parts)
        if zones := [each for each in first if all(each in other for other in others)] or first:
            zone = zone if zone in zones else zones[0]
    return zone


def _open_zones(state: State, needs: Needs) -> list[str]:
    """List the zones that are open to the cheapest size that fits and can be had."""
    fitting = [size for size in state.setup.sizes if size_refusal(needs, size) is None]
    for size in sorted(fitting, key=lambda size: size.instance_price):
        if zones := [subnet.zone for subnet in subnets.open_subnets(state, size) if subnet and subnet.zone]:
            return zones
    return []
