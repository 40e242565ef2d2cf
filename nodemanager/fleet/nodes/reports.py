"""Works out which node a report speaks for, records it, and answers it."""

from dataclasses import replace
from typing import Any

from nodemanager.fleet.disks import mounts
from nodemanager.fleet.events import Refusal, RefusedError, Reported
from nodemanager.fleet.growth import joining
from nodemanager.fleet.nodes import lifecycle
from nodemanager.fleet.nodes.capacity import check_in_interval, last_heartbeat
from nodemanager.fleet.nodes.health import interrupt
from nodemanager.fleet.nodes.instances import UNKNOWN_REASON
from nodemanager.fleet.nodes.readiness import boot_timeout_of, hold_if_in_unknown_use, judge_first_report
from nodemanager.fleet.nodes.self_stop import orphan_timeout
from nodemanager.fleet.nodes.unknown_work import note_directories
from nodemanager.fleet.requests import command_progress, leases
from nodemanager.fleet.schedulers.members import name_to_join_as
from nodemanager.fleet.state.rows import Heartbeat, Launch
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due
from nodemanager.model.leases import Capability
from nodemanager.model.nodes import Leftover, Node
from nodemanager.model.quantities import format_seconds
from nodemanager.model.reports import Instructions, Report
from nodemanager.model.requests import RequestState
from nodemanager.model.tokens import token_digest

# A node that never confirms a removal is told several times, as a reply can be lost.
TIMES_TO_NAME = 3


def reported(state: State, event: Reported) -> Instructions:
    report = event.report
    digest, node = token_digest(event.token), state.node_of(report.instance_id)
    if node and node.launch is None and node.report_digest == digest:
        return _with_terms(state, report, _hear_unknown(state, node, report))
    if node and node.credential_digest == digest:
        return _hear(state, node, report)
    launch = state.launches.get(state.index.launch_of_token.get(digest, ""))
    if launch is None:
        raise RefusedError(Refusal.UNAUTHENTICATED, "This token belongs to no launch.")
    if node is None and launch.order:
        _keep_for_later(state, launch, report, most=launch.order.count)
        return _with_terms(state, report, Instructions())
    if node is None or node.launch != launch.id:
        raise RefusedError(Refusal.FORBIDDEN, "This token is not good for that instance.")
    if node.credential_digest:
        raise RefusedError(Refusal.FORBIDDEN, "That instance has a token of its own.")
    return _hear(state, node, report)


def _hear(state: State, node: Node, report: Report) -> Instructions:
    if not node.checks_in and node.via_ssh:  # an answer would have it count on leases that it will never get
        raise RefusedError(Refusal.FORBIDDEN, "That instance goes by its console alone.")
    if node.in_service:
        node = note_directories(state, _note_traits(state, node, report), report)
    if node.awaits_first_report:
        node = judge_first_report(state, node, report)
    if report.interrupted and node.in_service and not node.interrupted:
        node = interrupt(state, node)
    is_up = node.in_service and node.ready_at is not None
    return _with_terms(state, report, _check_in(state, node, report) if is_up else Instructions())


def _note_traits(state: State, node: Node, report: Report) -> Node:
    """Store what the node says of itself. That it speaks shows that it has not stopped itself."""
    credential = node.credential_digest or (report.credential if node.launch else None)
    traits: dict[str, Any] = {
        "capabilities": tuple(sorted(report.capabilities)),
        "limitation": report.limitation,
        "host_keys": report.host_keys or node.host_keys,
        "credential_digest": credential,
        "orphaned_at": None,
    }
    is_same = all(getattr(node, name) == value for name, value in traits.items())
    return node if is_same else state.save_node(replace(node, **traits))


def _with_terms(state: State, report: Report, instructions: Instructions) -> Instructions:
    """Add what decides when a node stops itself. Any answer counts as word from the daemon, so each one has it."""
    if Capability.SELF_STOP not in report.capabilities:
        return instructions
    node, timeout = (
        state.node_of(report.instance_id),
        orphan_timeout(state, max(instructions.interval, check_in_interval(state))),
    )
    if node and node.in_service and node.orphan_timeout != timeout:
        state.save_node(replace(node, orphan_timeout=timeout))
    return replace(instructions, orphan_timeout=timeout, hold=node is not None and node.held)


def watch_boots(state: State, due: Due) -> None:
    for node in state.nodes_named(due.nodes):
        if not node.awaits_first_report or node.boot_deadline is None:
            continue
        early = state.early_reports.get(node.launch or "") or ()
        if report := next((report for report in early if report.instance_id == node.instance_id), None):
            judge_first_report(state, _note_traits(state, node, report), report)
        elif node.boot_deadline > state.now:
            state.workqueue.wake_node(node.id, node.boot_deadline)
        else:
            waited = format_seconds(boot_timeout_of(state, node))
            lifecycle.fail_boot(state, node, f"it sent no report within the boot_timeout of {waited}")


def _hear_unknown(state: State, node: Node, report: Report) -> Instructions:
    """Handle a report from an unknown node, which is told to change nothing.

    Only this deployment can have told it to report here, so it has no other owner.
    """
    interval = check_in_interval(state)
    if not node.in_service:
        return Instructions(interval=interval)
    if node.other_owner:
        message = f"{node.id} reports to this daemon, so it was launched by this deployment from a state that is lost."
        state.record("node.recognised", message, node)
    if node.may_be_anothers:
        node = state.save_node(replace(node, other_owner=False, reason=UNKNOWN_REASON if node.held else node.reason))
    note_directories(state, _note_traits(state, node, report), report)
    state.heartbeats.put(node.id, _heartbeat(state, report, report.scratch_bytes))
    state.workqueue.touch_node(node.id)
    return Instructions(interval=interval)


def _heartbeat(state: State, report: Report, empty_free_bytes: int) -> Heartbeat:
    return Heartbeat(
        state.now,
        report.scratch_bytes,
        empty_free_bytes,
        complaint=None if report.ok else report.message.rstrip(".") or "a failure",
        directories=report.directories or frozenset(),
        interval=check_in_interval(state),
        mounted=report.mounted,
        leases=report.leases,
        held=report.held,
    )


def _keep_for_later(state: State, launch: Launch, report: Report, most: int) -> None:
    """Keep a report that has arrived before the launch reply that names its instance."""
    early = state.early_reports.get(launch.id) or ()
    if any(known.instance_id == report.instance_id for known in early):
        return
    if len(early) >= most:
        raise RefusedError(Refusal.UNAVAILABLE, "That instance is not known yet; try again.")
    state.early_reports.put(launch.id, (*early, report))


def _check_in(state: State, node: Node, report: Report) -> Instructions:
    exists = report.directories or frozenset()
    if node.id not in state.heartbeats:
        node = hold_if_in_unknown_use(state, node, report)
    bound = state.requests_on(node)
    remaining = _still_to_remove(node, report)
    if remaining != node.leftovers:
        state.save_node(replace(node, leftovers=remaining))
    in_use = remaining or any(request.state is RequestState.READY for request in bound)
    empty_free = last_heartbeat(state, node).empty_free_bytes if in_use or not report.ok else report.scratch_bytes
    if report.ok and report.scratch_total_bytes is not None:
        empty_free = report.scratch_total_bytes
    heartbeat = state.heartbeats.put(node.id, _heartbeat(state, report, empty_free))
    state.workqueue.touch_node(node.id)
    make = tuple(request.directory for request in bound if request.directory and request.directory not in exists)
    remove = tuple(leftover.directory for leftover in remaining if report.ok)
    instructions = Instructions(make, remove, heartbeat.interval, name_to_join_as(state, node))
    if Capability.LEASES in node.capabilities:
        joining.hear(state, state.nodes[node.id], report)
        leases.watch_use(state, node)
        command_progress.hear_node(state, node)
        instructions = joining.instruct(
            state, node, replace(instructions, make=(), leases=leases.leases_on(state, node))
        )
    if node.shape.disks or node.id in state.index.attached_to:
        return mounts.instruct(state, state.nodes[node.id], report, instructions)
    return instructions


def _still_to_remove(node: Node, report: Report) -> tuple[Leftover, ...]:
    if not report.ok:
        return node.leftovers  # with scratch unmounted, it would list nothing
    if report.directories is None:
        unsure = (leftover for leftover in node.leftovers if leftover.times_named < TIMES_TO_NAME)
        return tuple(replace(leftover, times_named=leftover.times_named + 1) for leftover in unsure)
    # A node acts on each reply before it reports again, so a directory that it doesn't list now will never appear.
    # A lease that could not be set up has no directory, and still keeps its node from stopping itself.
    known = report.directories | report.leases.keys()
    return tuple(leftover for leftover in node.leftovers if leftover.directory in known)
