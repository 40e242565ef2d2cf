"""Drains the nodes that are above a cap or a limit, and resumes them once they fit again."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from nodemanager.fleet.disks import assignments
from nodemanager.fleet.nodes import lifecycle
from nodemanager.fleet.roles.usage import nodes_within
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due, Topic
from nodemanager.model.copying import replace
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.roles import lineage
from nodemanager.planning.usage import FLEET, NOTHING, Usage, cap_passed, charge, limit_passed


def drain_above_caps(state: State, due: Due) -> None:
    if Topic.CAPS not in due.topics:
        return
    for size in state.setup.sizes:
        if size.max_nodes is not None and state.index.nodes_of_size.count(size.id) > size.max_nodes:
            for node in _busiest_first(state, state.index.nodes_of_size[size.id])[size.max_nodes :]:
                _drain_for_cap(state, node, f"size {size.id} is above its max_nodes = {size.max_nodes}")
    for quota in sorted(state.index.roles.above_limit(), key=lambda quota: -len(quota.role)):
        if limit_passed(state.index.usage_of.get(quota.role, NOTHING), quota.limit):
            nodes = [node.id for node in nodes_within(state, quota.role)]
            _drain_excess(
                state, nodes, partial(limit_passed, limit=quota.limit), f"role {quota.role} is above its limit"
            )
    if cap_passed(state.index.usage, state.policy.caps):
        _drain_excess(
            state, list(state.nodes), partial(cap_passed, caps=state.policy.caps), "the fleet is above the cap"
        )


def resume_within_caps(state: State, due: Due) -> None:
    """Put the nodes that were drained for a cap or a limit back in service, busiest first, as far as they now fit."""
    if Topic.CAPS not in due.topics or state.metadata.value.paused:
        return
    draining = state.nodes_named(state.index.nodes_in[NodeState.DRAINING])
    candidates = [node for node in draining if node.above_cap and _could_serve(state, node)]
    if not candidates:
        return
    usage: dict[str, Usage] = {}
    of_size: Counter[str] = Counter()
    for node in state.nodes.values():
        if node.accepts_work or node.held:
            charge(usage, node.role, node.shape)
            of_size[node.shape.size] += 1
    for node in sorted(candidates, key=lambda node: -state.index.requests_by_node.count(node.id)):
        if _fits(state, node, usage, of_size[node.shape.size]):
            charge(usage, node.role, node.shape)
            of_size[node.shape.size] += 1
            lifecycle.resume(state, node, "It fits under the caps again.")
            state.record("node.resumed", f"{node.id} is back in service, as it fits under the caps again.", node)


def _could_serve(state: State, node: Node) -> bool:
    is_current = not state.setup.has_drifted(node)
    return is_current and not node.held and node.failed_at is None and assignments.given_up_by(state, node) is None


def _fits(state: State, node: Node, usage: dict[str, Usage], like_nodes: int) -> bool:
    max_nodes = state.setup.sizes_by_id[node.shape.size].max_nodes
    quotas = filter(None, map(state.quotas.get, lineage(node.role)))
    return not (
        (max_nodes is not None and like_nodes >= max_nodes)
        or cap_passed(usage.get(FLEET, NOTHING).plus(node.shape), state.policy.caps)
        or any(limit_passed(usage.get(quota.role, NOTHING).plus(node.shape), quota.limit) for quota in quotas)
    )


def _drain_for_cap(state: State, node: Node, because: str) -> None:
    state.save_node(replace(lifecycle.drain(state, node, because), above_cap=True))


def _drain_excess(state: State, node_ids: list[str], passed: Callable[[Usage], str | None], because: str) -> None:
    """Keep the busiest of these nodes as far as they fit under the ceiling, and drain the rest."""
    kept = Usage()
    for node in _busiest_first(state, node_ids):
        if ceiling := passed(kept.plus(node.shape)):
            _drain_for_cap(state, node, f"{because} {ceiling}")
        else:
            kept = kept.plus(node.shape)


def _busiest_first(state: State, node_ids: list[str]) -> list[Node]:
    nodes = [node for node in state.nodes_named(node_ids) if node.accepts_work and node.in_service]
    return sorted(nodes, key=lambda node: -state.index.requests_by_node.count(node.id))
