"""Replays a trace through the daemon's own core, on a cloud where nothing fails."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from nodemanager.fleet.commands import FindInstance
from nodemanager.fleet.engine import Step
from nodemanager.fleet.events import ApiCall, CallSucceeded, Release, Reported, Submit
from nodemanager.fleet.setup import Setup
from nodemanager.model.collecting import without_collecting
from nodemanager.model.limits import CloudLimits
from nodemanager.model.reports import Report
from nodemanager.model.requests import RequestState, TracedJob
from nodemanager.model.sizes import Size
from nodemanager.planning.feasibility import never_fits
from nodemanager.simulation.cloud import Machine
from nodemanager.simulation.history import History, JobRun, NodeLife
from nodemanager.simulation.world import World

_NEVER = 1e12


def replay(
    trace: Sequence[TracedJob], setup: Setup, boot_seconds: float = 60.0, progress: Callable[[int], None] | None = None
) -> History:
    """Run a trace in virtual time. `progress` gets the finished count."""
    with without_collecting():  # a replay makes no garbage in cycles until it ends, and looking takes a tenth of it
        return _Replay(setup, boot_seconds, progress).run(trace)


def misfits_of(trace: Sequence[TracedJob], sizes: Sequence[Size]) -> dict[str, str]:
    """Return the reason, by id, for each job that no size can hold."""
    reasons = {needs: never_fits(needs, sizes) for needs in {each.job.needs for each in trace}}
    return {each.job.id: reason for each in trace if (reason := reasons[each.job.needs])}


class _Replay:
    def __init__(self, setup: Setup, boot_seconds: float, progress: Callable[[int], None] | None) -> None:
        self._world = world = World(_without_chatter(setup, boot_seconds))
        self._boot_seconds = boot_seconds
        self._progress = progress
        self._traced: dict[str, TracedJob] = {}
        self._runs: dict[str, JobRun] = {}
        self._nodes: dict[str, tuple[str, str]] = {}  # by instance: its id and its role
        self._batches: dict[float, list[ApiCall]] = {}
        self._finished = 0
        world.cloud.on_launch = self._boot
        world.cloud.on_terminate = self._show_end
        world.daemon.watchers.append(self._watch)

    def run(self, trace: Sequence[TracedJob]) -> History:
        world = self._world
        unplaced = misfits_of(trace, world.daemon.setup.sizes)
        self._traced = {each.job.id: each for each in trace if each.job.id not in unplaced}
        if not self._traced:
            return History((), (), unplaced)
        arrivals = sorted(self._traced.values(), key=lambda each: each.submit)
        for time, together in groupby(arrivals, key=lambda each: each.submit):
            self._send(time, Submit(tuple(each.job for each in together)))
        world.timeline.now = arrivals[0].submit
        world.daemon.start()
        world.run_until(self._is_over, _NEVER / 2)
        end = world.now
        reasons = world.daemon.state.waiting_reasons
        waiting = (each.job for each in arrivals if each.job.id not in self._runs)
        unplaced |= {
            job.id: reasons.get(job.needs) or "It waits behind requests that can't be served." for job in waiting
        }
        nodes = (self._life_of(machine, end) for machine in world.cloud.machines.values())
        return History(tuple(nodes), tuple(self._runs.values()), unplaced)

    def _life_of(self, machine: Machine, end: float) -> NodeLife:
        node_id, role = self._nodes[machine.id]
        ended_at = end if machine.ended_at is None else machine.ended_at
        return NodeLife(node_id, machine.order.shape, machine.launched_at, ended_at, role)

    def _is_over(self) -> bool:
        """Whether nothing is to come, and only min_nodes are left."""
        if self._batches or self._world.timeline.is_busy:
            return False
        state = self._world.daemon.state
        kept = sum(min(state.index.warm[key], count) for key, count in state.setup.min_nodes.items())
        gathering = self._world.now <= state.planning.value.launched_at + state.policy.gathering
        return state.index.usage.nodes == kept and not (gathering and state.index.waiting)

    def _send(self, time: float, call: ApiCall) -> None:
        """Send the calls that are due as one batch, as the daemon would get them."""
        if time not in self._batches:
            self._world.timeline.at(time, partial(self._deliver, time))
        self._batches.setdefault(time, []).append(call)

    def _deliver(self, time: float) -> None:
        calls = self._batches.pop(time)
        for answer in self._world.daemon.call_all(calls):
            if isinstance(answer, Exception):
                raise answer
        if self._progress and (ended := sum(isinstance(call, Release) for call in calls)):
            self._finished += ended
            self._progress(self._finished)

    def _boot(self, machine: Machine) -> None:
        report = Report(machine.id, True, machine.order.shape.scratch_bytes)
        self._send(self._world.now + self._boot_seconds, Reported(machine.order.user_data.decode(), report))

    def _show_end(self, machine: Machine) -> None:
        """Tell the core of an instance's end directly, as listings would take longer than all the rest."""

        def show() -> None:
            instance = self._world.cloud.find_instance(machine.id)
            self._world.daemon.tell(CallSucceeded(FindInstance(machine.id), (instance,) if instance else ()))

        self._world.timeline.after(0, show)

    def _watch(self, step: Step) -> None:
        now = self._world.now
        for node in step.changes.get("nodes", {}).values():
            if node and node.instance_id:
                self._nodes[node.instance_id] = node.id, node.role
        for request in step.changes.get("requests", {}).values():
            if request and request.state is RequestState.READY and request.id not in self._runs:
                traced = self._traced[request.id]
                node = self._world.daemon.state.nodes[request.node]
                is_reuse = node.warm or request.placed_at != node.created_at
                self._runs[request.id] = JobRun(traced, request.node, now, request.time_limit, is_reuse)
                self._send(now + traced.runtime, Release(request.id))


def _without_chatter(setup: Setup, boot_seconds: float) -> Setup:
    """Turn off listings, heartbeats and tunnels, as nothing fails, and time limits, as traced jobs ran past them."""
    settings = setup.settings
    daemon = replace(
        settings.daemon,
        gather_time=settings.daemon.gathering,
        poll_time=_NEVER,
        silence_timeout=_NEVER,
        boot_timeout=boot_seconds + 1,
    )
    api = replace(settings.api, node_url="http://simulated.invalid")
    sizes = tuple(replace(size, disks=()) for size in setup.sizes)  # a replay has no imports
    return replace(
        setup,
        sizes=sizes,
        settings=replace(settings, daemon=daemon, api=api, pools=()),
        limits=CloudLimits(),
        ends_overdue=False,
        is_replay=True,
        work_per_step=sys.maxsize,  # no caller waits
    )
