"""Holds the daemon to its promises, by what is true in the cloud and not by what the daemon believes."""

from collections import Counter

from nodemanager.cloud.memory import Machine
from nodemanager.fleet.commands import StartInstances
from nodemanager.fleet.engine import Step
from nodemanager.fleet.invariants import check_invariants, require
from nodemanager.fleet.setup import Setup
from nodemanager.model.cloud import CLUSTER_TAG, LAUNCH_TAG, OWNER_TAG
from nodemanager.model.nodes import NodeState
from nodemanager.model.requests import Needs, RequestState
from nodemanager.model.shaping import shape_of
from nodemanager.model.sizes import Shape
from nodemanager.planning.filtering import size_refusal
from nodemanager.simulation.chaos.users import Users, Work
from nodemanager.simulation.world import World

MOST_COMMANDS = 20_000  # a sound run that lasts to the very end makes a few thousand


class Audit:
    def __init__(self, world: World, users: Users) -> None:
        self._world = world
        self._users = users
        self._setups: list[Setup] = []  # each one that the daemon has run under
        self._first_sent_under: dict[str, int] = {}  # by launch
        self._commands = 0
        self._launched: Counter[str] = Counter()
        power_on = world.cloud.on_launch

        def on_launch(machine: Machine) -> None:
            power_on(machine)
            if self._is_ours(machine):
                self._check_launch(machine)

        world.cloud.on_launch = on_launch
        world.cloud.on_terminate = self._check_termination
        world.daemon.watchers.append(self._check_step)

    def unfinished(self) -> str | None:
        """What is still to be put right, once the faults have stopped."""
        world, state = self._world, self._world.daemon.state
        running = [machine for machine in world.cloud.running.values() if self._is_ours(machine)]
        for request in state.requests.values():
            if request.state is not RequestState.ENDED and (request.node or self._can_serve(request.needs, running)):
                return f"{request.id} could be served, and is still {request.state}"
        for size, count in Counter(machine.order.shape.size for machine in running).items():
            if size not in state.setup.sizes_by_id or count > state.setup.sizes_by_id[size].min_nodes:
                return f"a machine of size {size} is left billing"
        if state.index.usage.nodes != len(running):
            return f"{state.index.usage.nodes} nodes count against the caps, and {len(running)} exist"
        if any(volume.tags[OWNER_TAG] == state.register.value.owner for volume in world.cloud.loose_volumes.values()):
            return "a volume is left billing"
        return None

    def check_end(self) -> None:
        requests = self._world.daemon.state.requests
        require(set(requests) == set(self._users.acknowledged), "the requests are not those that were acknowledged")
        journal = " ".join(entry.message for entry in self._world.daemon.store.entries)
        for machine in filter(self._is_ours, self._world.cloud.machines.values()):
            secrets = (machine.order.client_token, machine.order.user_data.decode())
            require(not any(secret in journal for secret in secrets), "a token is in the journal")

    def _check_step(self, step: Step) -> None:
        state = self._world.daemon.state
        self._commands += len(step.commands)
        require(self._commands < MOST_COMMANDS, "the daemon is calling the cloud without end")
        if not self._setups or self._setups[-1] is not state.setup:
            self._setups.append(state.setup)
        for command in step.commands:
            if isinstance(command, StartInstances):
                self._first_sent_under.setdefault(command.launch, len(self._setups) - 1)
        if step.changes.keys() & {"nodes", "requests", "launches", "rooms"} or self._world.daemon.store.full:
            check_invariants(state)
            self._check_all_are_counted()
        self._check_work(self._users.work())

    def _check_launch(self, machine: Machine) -> None:
        launch = machine.order.tags[LAUNCH_TAG]
        self._launched[launch] += 1
        require(self._launched[launch] <= machine.order.count, f"double launch: {machine.id} is extra to {launch}")
        self._check_all_are_counted()
        running = list(filter(self._is_ours, self._world.cloud.running.values()))
        of_size = sum(each.order.shape.size == machine.order.shape.size for each in running)
        # A call can't be taken back, so a cap that was lowered while it was on its way doesn't bind it.
        setups = self._setups[self._first_sent_under[launch] :]
        passed = [_cap_passed([each.order.shape for each in running], setup) for setup in setups]
        require(not all(passed), f"{machine.id} has passed the cap {passed[0]}")
        sizes = [setup.sizes_by_id.get(machine.order.shape.size) for setup in setups]
        within = (size is None or size.max_nodes is None or of_size <= size.max_nodes for size in sizes)
        require(any(within), f"{machine.id} has passed its size's max_nodes")

    def _check_all_are_counted(self) -> None:
        """By what is stored, as that is all that a restart would know."""
        nodes = [n for n in self._world.daemon.store.rows.get("nodes", {}).values() if n.state is not NodeState.GONE]
        known = {node.instance_id for node in nodes}
        slots = Counter(node.launch for node in nodes if node.instance_id is None)
        for machine in filter(self._is_ours, self._world.cloud.running.values()):
            if machine.id not in known:
                launch = machine.order.tags[LAUNCH_TAG]
                slots[launch] -= 1
                require(slots[launch] >= 0, f"{machine.id} is billing, and the stored state doesn't count it")

    def _check_termination(self, machine: Machine) -> None:
        require(self._is_ours(machine), f"{machine.id} is not this daemon's, and was terminated")
        for work in self._users.work():
            require(work.machine is not machine, f"{machine.id} was terminated under {work.request.id}")

    def _check_work(self, running: list[Work]) -> None:
        state, held = self._world.daemon.state, Counter[tuple[str, str]]()
        for work in running:
            request, guest = work.request, self._world.nodes.guests[work.machine.id]
            require(state.requests[request.id].state is RequestState.READY, f"{request.id} was ended while it ran")
            if request.directory:
                kept = request.directory in guest.directories and request.directory not in guest.removed_at
                require(kept, f"{request.id} is running, and its directory is not there")
            truth = {
                "cores": work.machine.order.shape.cores,
                "ram_bytes": guest.ram_bytes,
                "scratch_bytes": guest.free_bytes,
            }
            for resource, amount in truth.items():
                held[work.machine.id, resource] += getattr(request.needs, resource)
                require(held[work.machine.id, resource] <= amount, f"{work.machine.id} lacks the {resource} promised")

    def _can_serve(self, needs: Needs, running: list[Machine]) -> bool:
        setup, shapes = self._world.daemon.state.setup, [machine.order.shape for machine in running]
        counts = Counter(shape.size for shape in shapes)
        return any(
            size_refusal(needs, size) is None
            and (size.max_nodes is None or counts[size.id] < size.max_nodes)
            and not _cap_passed([*shapes, shape_of(size, needs.scratch_bytes)], setup)
            for size in setup.sizes
        )

    def _is_ours(self, machine: Machine) -> bool:
        return machine.order.tags.get(CLUSTER_TAG) == self._world.daemon.setup.settings.cloud.cluster


def _cap_passed(shapes: list[Shape], setup: Setup) -> str | None:
    """Summed here afresh, so that a slip in the daemon's own arithmetic shows."""
    caps = setup.settings.daemon.caps
    totals = {
        "max_nodes": (len(shapes), caps.nodes),
        "max_total_cores": (sum(shape.cores for shape in shapes), caps.cores),
        "max_total_ram": (sum(shape.ram_bytes for shape in shapes), caps.ram_bytes),
        "max_total_scratch": (sum(shape.scratch_bytes for shape in shapes), caps.scratch_bytes),
        "max_total_price": (round(sum(shape.price for shape in shapes), 6), caps.price),
    }
    return next((name for name, (total, cap) in totals.items() if cap is not None and total > cap), None)
