"""Writes down a launch, with its token and its exact bytes, and the nodes that it will bring."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from nodemanager.fleet.backoff import backoff
from nodemanager.fleet.budgets import commitments
from nodemanager.fleet.disks import assignments
from nodemanager.fleet.nodes.self_stop import first_contact_seconds
from nodemanager.fleet.provisioning.manifest import Manifest
from nodemanager.fleet.requests.binding import bind
from nodemanager.fleet.schedulers.members import job_id_of
from nodemanager.fleet.state.rows import Launch
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.transitions import NodeTransition, move_node
from nodemanager.fleet.state.workqueue import Topic
from nodemanager.model.cloud import (
    CLUSTER_TAG,
    LAUNCH_TAG,
    MANIFEST_TAG,
    NAME_TAG,
    OWNER_TAG,
    ROLE_TAG,
    SIZE_TAG,
    LaunchOrder,
)
from nodemanager.model.machines import Image
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.quantities import counted
from nodemanager.model.reports import Bootstrap
from nodemanager.model.sizes import Shape
from nodemanager.model.tokens import token_digest
from nodemanager.planning.problem import PlannedNode
from nodemanager.planning.usage import branches

MAX_NODES_PER_LAUNCH = 200  # so that a call ends well within its time-out


def record_launches(state: State, nodes: list[PlannedNode], open_launch: str | None = None) -> str | None:
    """Store launches for planned nodes, which count against the caps from now on, and return the last one's id.

    Like nodes share a launch. They may join `open_launch`, which must never have been sent.
    """
    for batch in batches_of(nodes):
        launch = state.launches.get(open_launch or "")
        for start in range(_join(state, launch, batch) if launch else 0, len(batch), MAX_NODES_PER_LAUNCH):
            open_launch = _record_launch(state, batch[start : start + MAX_NODES_PER_LAUNCH])
    return open_launch


def batches_of(nodes: Iterable[PlannedNode]) -> Iterable[list[PlannedNode]]:
    """Group the nodes that could be launched in one call."""
    batches: dict[tuple[Shape, str, str | None], list[PlannedNode]] = {}
    for node in nodes:
        batches.setdefault((node.shape, node.role, node.zone), []).append(node)
    return batches.values()


def _join(state: State, launch: Launch, batch: list[PlannedNode]) -> int:
    """Add the first of these nodes to a launch of their like, and return how many it took."""
    order, first = launch.order, batch[0]
    if order is None or (launch.shape, launch.role) != (first.shape, first.role):
        return 0
    if launch.subnet not in backoff.open_subnets(state, state.setup.sizes_by_id[first.shape.size], first.zone)[:1]:
        return 0
    joining = batch[: MAX_NODES_PER_LAUNCH - order.count]
    sibling = state.nodes[state.index.nodes_of_launch.first(launch.id)]
    needed = first_contact_seconds(state, _time_limits(state, joining)) or math.inf
    if sibling.created_at + needed > (sibling.unreached_until or math.inf):
        return 0
    state.save_launch(replace(launch, order=replace(order, count=order.count + len(joining))))
    for planned in joining:
        _add_node(state, launch, order, planned, sibling.unreached_until)
    return len(joining)


def _time_limits(state: State, nodes: list[PlannedNode]) -> Iterator[float | None]:
    return (state.requests[job.id].time_limit for planned in nodes for job in planned.jobs)


def _record_launch(state: State, batch: list[PlannedNode]) -> str:
    shape, role = batch[0].shape, batch[0].role
    size, cloud = state.setup.sizes_by_id[shape.size], state.setup.settings.cloud
    launch_id, token = f"launch-{state.random.randbytes(6).hex()}", state.random.randbytes(20).hex()
    subnet = backoff.open_subnets(state, size, batch[0].zone)[0]
    recipe = state.setup.recipes[size.id]
    # A pool's node must never be adopted: the adopter would not know to ask its scheduler whether it is busy.
    # Nor would it know what a node's disks are.
    manifest = Manifest("0" if shape.pool or shape.disks else recipe, shape.scratch_bytes, token_digest(token))
    via_ssh = state.setup.settings.api.node_url is None
    unreached_seconds = first_contact_seconds(state, _time_limits(state, batch))
    bootstrap = Bootstrap(token, unreached_seconds, state.setup.tunnel_key if via_ssh else None)
    order = LaunchOrder(
        client_token=state.random.randbytes(16).hex(),
        count=len(batch),
        shape=shape,
        image=size.image or Image(cloud.image_id or ""),
        tags=tags_of(state, launch_id, shape, role) | {MANIFEST_TAG: str(manifest)},
        user_data=state.setup.write_user_data(shape, bootstrap),
        subnet_id=subnet.id if subnet else None,
        zone=subnet.zone if subnet and not subnet.id else None,
        security_groups=cloud.security_groups,
        key_name=cloud.key_name,
        iam_profile=cloud.iam_profile,
        public_ip=cloud.public_ip,
        root_volume_gib=size.root_volume_gib,
        image_encryption=size.profile,
        standard_credits=size.instance_type.burstable,
    )
    launch = Launch(launch_id, manifest.report_digest, shape, role, recipe, subnet, state.now, order)
    state.save_launch(launch)
    for branch in branches(role):
        state.granted_at.put(branch, state.now)
    for planned in batch:
        _add_node(state, launch, order, planned, None if unreached_seconds is None else state.now + unreached_seconds)
    state.workqueue.touch(Topic.LAUNCH)
    return launch_id


def _add_node(
    state: State, launch: Launch, order: LaunchOrder, planned: PlannedNode, unreached_until: float | None
) -> None:
    settings = state.setup.settings
    number = state.next_number("node")
    # With a random part, so that a state which was lost or restored never takes another node's name.
    member = launch.shape.pool and f"{settings.scheduler.node_prefix}{launch.id[-5:]}-{number}"
    node = Node(
        id=f"node-{number}",
        member=member,
        launched_for=tuple(dict.fromkeys(job_id_of(job.id) for job in planned.jobs)) if member else (),
        warm=not planned.jobs,
        shape=launch.shape,
        state=NodeState.LAUNCHING,
        reason=planned.reason,
        created_at=state.now,
        role=launch.role,
        launch=launch.id,
        recipe=launch.recipe,
        image_id=order.image.id,
        mount_point=settings.scratch.mount_point,
        via_ssh=settings.api.node_url is None,
        unreached_until=unreached_until,
        zone=launch.subnet.zone if launch.subnet else None,
    )
    move_node(state, node, NodeTransition.LAUNCH)
    purpose = f" for {counted(len(planned.jobs), 'request')}" if planned.jobs else ""
    state.record("node.launching", f"Launching {node.id}{purpose}: {planned.reason}", node)
    assignments.assign(state, node, node.shape.disks)
    commitments.refresh(state, node.id)
    for job in planned.jobs:
        bind(state, state.requests[job.id], node, planned.reason)


def tags_of(state: State, launch_id: str, shape: Shape, role: str) -> dict[str, str]:
    cloud = state.setup.settings.cloud
    return {
        NAME_TAG: f"{cloud.cluster} {shape.size}"[:256],
        **dict(cloud.tags),
        CLUSTER_TAG: cloud.cluster,
        OWNER_TAG: state.metadata.value.owner,
        SIZE_TAG: shape.size,
        LAUNCH_TAG: launch_id,
        ROLE_TAG: role,
    }
