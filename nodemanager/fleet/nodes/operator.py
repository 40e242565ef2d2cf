"""The operator's commands: drain, hold, resume, down and up. Only these, with `force`, end a running request early."""

from dataclasses import replace

from nodemanager.fleet.disks import assignments
from nodemanager.fleet.events import Down, Drain, Hold, Refusal, RefusedError, Resume, Up
from nodemanager.fleet.nodes import lifecycle
from nodemanager.fleet.nodes.unknown_work import accept_loss, sign_of_work, unheard_until, why_too_soon
from nodemanager.fleet.requests.binding import evict
from nodemanager.fleet.schedulers.members import has_left, may_have_joined
from nodemanager.fleet.state.rows import Launch
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Topic
from nodemanager.model.nodes import Node, NodeState
from nodemanager.model.requests import EndCause


def drain(state: State, event: Drain) -> None:
    node = _existing(state, event.node)
    if node.state in (NodeState.TERMINATING, NodeState.GONE):
        return
    _require_in_service(node)
    if node.may_be_anothers and not event.other_owners:
        raise RefusedError(
            Refusal.CONFLICT,
            f"{node.id} was not drained, because {_why_anothers(state, node)}. "
            f"`nodemanager drain --force --other-owners {node.id}` stops it, and any job on it.",
        )
    if event.force:
        evict(state, node, f"an operator drained {node.id} by force", EndCause.FORCED)
        state.save_node(accept_loss(state, state.nodes[node.id]))
    elif doubt := sign_of_work(state, node) or (node.held and why_too_soon(state, node)):
        flags = "--force --other-owners" if node.may_be_anothers else "--force"
        raise RefusedError(
            Refusal.CONFLICT,
            f"{node.id} was not drained, because {doubt}. "
            f"`nodemanager drain {flags} {node.id}` stops it, and its files are lost.",
        )
    node = replace(state.nodes[node.id], held=False, above_cap=False)
    # Neither keep_failed nor, with force, a scheduler is waited for. A node that joined late may have been given a job.
    is_out_of_reach = not may_have_joined(node) or has_left(state, node)
    if (node.failed_at is not None and is_out_of_reach) or (event.force and node.member):
        lifecycle.stop(state, node, "an operator drained it", event.principal)
    elif node != state.nodes[node.id] or node.state is not NodeState.DRAINING:
        lifecycle.drain(state, node, "an operator asked", event.principal)


def hold(state: State, event: Hold) -> None:
    node = _require_in_service(_existing(state, event.node))
    if not node.held or node.held_from_outside:
        reason = node.reason if node.failed_at is not None else "An operator holds it."
        state.save_node(replace(node, held=True, held_from_outside=False, reason=reason))
        state.record("node.held", f"An operator holds {node.id}.", node, principal=event.principal)
        state.workqueue.touch(Topic.PLAN)


def resume(state: State, event: Resume) -> None:
    node = _require_in_service(_existing(state, event.node))
    if node.accepts_work:
        return
    if node.failed_at is not None:
        raise RefusedError(Refusal.CONFLICT, f"{node.id} can never take work; drain it to stop it. {node.reason}")
    if node.outside_drain:
        raise RefusedError(
            Refusal.CONFLICT,
            f"{node.id} was not resumed, because an administrator has drained {node.member} in "
            f"{state.setup.scheduler_name} ({node.outside_drain}); resume it there.",
        )
    verb = "resumed" if node.launch else "adopted"
    if state.setup.has_drifted(node):
        raise RefusedError(
            Refusal.CONFLICT,
            f"{node.id} can't be {verb}, as it was not made from any size as the config now has it; "
            "drain it, and it is stopped once the requests known here have ended.",
        )
    if lost := assignments.given_up_by(state, node):
        raise RefusedError(Refusal.CONFLICT, f"{node.id} can't be {verb}, as it has let go of its disk {lost}.")
    if node.launch is None and node.via_ssh and node.id not in state.heartbeats:
        message = f"{node.id} has not been reached over SSH, so it could take no work; drain it to stop it."
        raise RefusedError(Refusal.CONFLICT, message)
    if node.may_be_anothers:  # not even by force: it would take no work from here, and be stopped as idle
        raise RefusedError(Refusal.CONFLICT, f"{node.id} can't be adopted, because {_why_anothers(state, node)}.")
    if event.force:
        node = accept_loss(state, node)
    elif doubt := sign_of_work(state, node) or (node.launch is None and why_too_soon(state, node)):
        raise RefusedError(
            Refusal.CONFLICT,
            f"{node.id} was not {verb}, because {doubt}. `nodemanager {'resume' if node.launch else 'adopt'} --force "
            f"{node.id}` counts it as free of such work, so that it is stopped when idle and its files are lost.",
        )
    node = node if node.launch else _adopt(state, node)
    lifecycle.resume(state, replace(node, idle_since=None), f"An operator {verb} it.")
    state.record(f"node.{verb}", f"An operator {verb} {node.id}.", node, principal=event.principal)
    state.workqueue.touch(Topic.CAPS)


def down(state: State, event: Down) -> None:
    state.metadata.set(replace(state.metadata.value, paused=True))
    whose = "every node, other owners' too" if event.other_owners else "every node of this deployment"
    what = whose if event.force else "idle nodes"
    message = f"An operator has paused launching, and is stopping {what}."
    state.record("fleet.down", message, principal=event.principal, warning=True)
    for node_id in list(state.nodes):
        if state.nodes[node_id].may_be_anothers and not event.other_owners:
            continue
        if event.force:
            evict(state, state.nodes[node_id], "an operator took the fleet down by force", EndCause.FORCED)
        node = state.nodes[node_id]
        if may_have_joined(node) and not event.force:
            if node.accepts_work:
                lifecycle.drain(state, node, "an operator took the fleet down", event.principal)
        elif (
            node.in_service
            and node_id not in state.index.requests_by_node
            and (event.force or _is_free(state, node, event))
        ):
            lifecycle.stop(state, node, "an operator took the fleet down", event.principal)
    state.review_everything()


def up(state: State, event: Up) -> None:
    if state.metadata.value.paused:
        state.metadata.set(replace(state.metadata.value, paused=False))
        state.record("fleet.up", "An operator has resumed launching.", principal=event.principal)
        state.review_everything()


def _is_free(state: State, node: Node, event: Down) -> bool:
    """True if `down` may stop the node at once.

    One that has yet to report is stopped as any idle node is, once it has shown that it has no work.
    """
    return not node.held and (event.trust_state or unheard_until(state, node) is None)


def _why_anothers(state: State, node: Node) -> str:
    cause = "it has another owner's tag" if node.other_owner else "its owner's tag has not been read yet"
    hope = "; if it is this deployment's own, it soon will" if unheard_until(state, node) else ""
    return f"{cause} and it has not reported to this daemon{hope}"


def _adopt(state: State, node: Node) -> Node:
    """Take over an unknown node. Its launch is rebuilt from its tags, so that it is given instructions again."""
    assert node.report_digest, "only a manifest gives an unknown node a recipe"
    launch_id = state.index.launch_of_token.get(node.report_digest)
    if launch_id is None:
        launch_id = f"adopted-{node.id}"
        state.save_launch(
            Launch(launch_id, node.report_digest, node.shape, node.role, node.recipe, None, state.now, None)
        )
    settings = state.setup.settings
    return replace(
        node,
        launch=launch_id,
        ready_at=state.now,
        mount_point=settings.scratch.mount_point,
        confirms_directories=True,
        has_served=True,
    )


def _existing(state: State, node_id: str) -> Node:
    if node := state.nodes.get(node_id):
        return node
    raise RefusedError(Refusal.NOT_FOUND, f"There is no node {node_id}.")


def _require_in_service(node: Node) -> Node:
    if node.in_service:
        return node
    advice = "; try again once it is booting" if node.state is NodeState.LAUNCHING else ""
    raise RefusedError(Refusal.CONFLICT, f"{node.id} is {node.state}{advice}.")
