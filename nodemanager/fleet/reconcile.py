"""The core's two entry points: `apply` records an event, and `decide` acts on what has been recorded."""

from collections.abc import Callable
from typing import Any

from nodemanager.fleet import commands, events, restart, retention
from nodemanager.fleet.budgets import terms, watch
from nodemanager.fleet.cost import metering, repricing
from nodemanager.fleet.disks import attach_detach, imports, sweeper
from nodemanager.fleet.growth import calls, orders
from nodemanager.fleet.nodes import (
    above_caps,
    cloud_sync,
    consoles,
    health,
    operator,
    reports,
    scale_down,
    termination,
    tunnels,
)
from nodemanager.fleet.provisioning import launches, scale_up
from nodemanager.fleet.requests import admission, clients, matching, placement
from nodemanager.fleet.roles import quota, rebalance, reservations
from nodemanager.fleet.schedulers import fitness, giving_way, joining_order, node_sync, pending_jobs
from nodemanager.fleet.state.state import State
from nodemanager.fleet.state.workqueue import Due
from nodemanager.fleet.views import dry_run, roles

_HANDLERS: dict[type, Callable[[State, Any], object]] = {
    events.Submit: admission.submit,
    events.Extend: admission.extend,
    events.Release: admission.release,
    events.KeepAlive: clients.keep_alive,
    events.ReportCommand: clients.hear_client,
    events.Explain: dry_run.explain,
    events.Reported: reports.reported,
    events.Drain: operator.drain,
    events.Hold: operator.hold,
    events.Resume: operator.resume,
    events.Down: operator.down,
    events.Up: operator.up,
    events.SetWeights: quota.set_weights,
    events.SetQuota: quota.set_quota,
    events.RemoveQuota: quota.remove_quota,
    events.SetBudget: terms.set_budget,
    events.RemoveBudget: terms.remove_budget,
    events.SetReservation: reservations.reserve,
    events.RemoveReservation: reservations.unreserve,
    events.ViewRoles: roles.view,
    events.ImportDisk: imports.import_disk,
    events.ForgetDisk: imports.forget_disk,
    events.Started: restart.started,
    events.WokeUp: restart.woke_up,
    events.Reconfigured: restart.reconfigured,
    events.Repriced: repricing.repriced,
    events.ConfigRejected: restart.config_rejected,
    events.TunnelChanged: tunnels.tunnel_changed,
    events.Planned: scale_up.planned,
    events.PlanFailed: scale_up.plan_failed,
}

_Outcome = Callable[[State, Any, Any], None]
# For each cloud call: what records its success, and what its failure.
_OUTCOMES: dict[type, tuple[_Outcome, _Outcome]] = {
    commands.StartInstances: (launches.accepted, launches.failed),
    commands.ListInstances: (cloud_sync.listed, cloud_sync.listing_failed),
    commands.FindInstance: (cloud_sync.found, cloud_sync.search_failed),
    commands.ReadConsole: (consoles.was_read, consoles.read_failed),
    commands.TerminateInstances: (termination.accepted, termination.failed),
    commands.ListVolumes: (sweeper.listed, sweeper.listing_failed),
    commands.DeleteVolume: (sweeper.deleted, sweeper.deletion_failed),
    commands.FindVolume: (attach_detach.found, attach_detach.failed),
    commands.AttachVolume: (attach_detach.accepted, attach_detach.failed),
    commands.DetachVolume: (attach_detach.accepted, attach_detach.failed),
    commands.CreateVolume: (calls.created, calls.failed),
    commands.FindScratchVolume: (calls.found, calls.failed),
    commands.AttachScratchVolume: (calls.accepted, calls.failed),
    commands.DeleteWithInstance: (calls.accepted, calls.failed),
}

# Room is freed before it is given out, and given out before a node is judged unneeded.
_SETTLING: tuple[Callable[[State, Due], None], ...] = (
    admission.expire,
    clients.end_abandoned,
    reservations.expire,
    tunnels.watch_first_contact,
    reports.watch_boots,
    health.watch_health,
    launches.review,
    scale_down.drain_outdated,
    above_caps.drain_above_caps,
    above_caps.resume_within_caps,
    fitness.retire_unfit,
    fitness.count_waste,
    pending_jobs.unbind_displaced,
    pending_jobs.forget_unseen,
    watch.review,
    orders.grow,
    matching.place,
    rebalance.make_room,
    placement.make_ready,
    attach_detach.review,
)
# These reach the outside world, so they wait until the rules above have nothing more to change.
_ACTING: tuple[Callable[[State, Due], None], ...] = (
    scale_down.stop_unneeded,
    scale_up.scale_up,
    launches.send,
    termination.terminate,
    attach_detach.look,
    calls.advance,
    cloud_sync.poll,
    cloud_sync.search,
    consoles.read,
    node_sync.sync,
    sweeper.sweep,
    metering.meter,
    watch.count_nodes,
    retention.forget,
)
# A replay has no failures, clients, scheduler, disks, growth or ledger, and these would take a quarter of its time.
_IDLE_IN_A_REPLAY = frozenset(
    {
        clients.end_abandoned,
        reservations.expire,
        tunnels.watch_first_contact,
        health.watch_health,
        fitness.retire_unfit,
        fitness.count_waste,
        pending_jobs.unbind_displaced,
        pending_jobs.forget_unseen,
        orders.grow,
        attach_detach.review,
        attach_detach.look,
        calls.advance,
        cloud_sync.search,
        consoles.read,
        node_sync.sync,
        sweeper.sweep,
        metering.meter,
    }
)
_REPLAYED = [[rule for rule in rules if rule not in _IDLE_IN_A_REPLAY] for rules in (_SETTLING, _ACTING)]
_MOST_ROUNDS = 1000


def apply(state: State, event: events.Event, now: float) -> object:
    """Returns the caller's answer. A handler that raises RefusedError has changed nothing."""
    state.now = now
    match event:
        case events.CallSucceeded(call=call):
            _OUTCOMES[type(call)][0](state, event, call)
        case events.CallFailed(call=call):
            _OUTCOMES[type(call)][1](state, event, call)
        case events.SchedulerSynced():
            node_sync.seen(state, event)
            pending_jobs.mirror(state, event)
            joining_order.review(state, event)
            giving_way.review(state)
        case events.SchedulerSyncFailed():
            node_sync.failed(state, event)
        case _:
            return _HANDLERS[type(event)](state, event)
    return None


def decide(state: State, now: float) -> None:
    """Run the rules over whatever is due, until nothing is. Their commands gather in the state."""
    state.now = now
    settling, acting = _REPLAYED if state.setup.is_replay else (_SETTLING, _ACTING)
    settled = Due()
    for _ in range(_MOST_ROUNDS):
        if due := state.workqueue.take(now, state.setup.work_per_step):
            for rule in settling:
                rule(state, due)
            settled.add(due)
        elif settled:
            for rule in acting:
                rule(state, settled)
            settled = Due()
        else:
            return
    raise AssertionError("the rules keep undoing each other's work")
