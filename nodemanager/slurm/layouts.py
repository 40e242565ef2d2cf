"""Lays a job's tasks out on the sizes of one partition: how many nodes, and what each must have."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from nodemanager.model.partitions import COMMON_FEATURE
from nodemanager.model.quantities import MIB, counted
from nodemanager.model.requests import Needs
from nodemanager.model.scheduler import Layout, Part
from nodemanager.model.settings import Pool, Settings
from nodemanager.model.sizes import Size
from nodemanager.slurm.constraints import types_that_meet
from nodemanager.slurm.lineups import Lineup, Lineups, Machine, copies_on, holds, least_price
from nodemanager.slurm.needs import Amounts, Memory, Tasks, divide_up
from nodemanager.slurm.notation import GPU_GRES, SCRATCH_GRES

# Fewer nodes start sooner and talk less, which is worth this much more money.
PREMIUM_FOR_FEWER_NODES = 1.1


class Bounds(NamedTuple):
    """What a partition and the limits on accounts allow one job, and how Slurm counts."""

    least_nodes: int = 1
    most_nodes: float = math.inf
    cpus_per_node: float = math.inf  # for the one job
    ram_mib_per_node: float = math.inf
    shared_cpus_per_node: float = math.inf  # for all the partition's jobs together
    by_core: bool = False  # as `Tasks.on_node` has it
    heeds_tasks_per_socket: bool = False


class _Spread(NamedTuple):
    nodes: int
    price: float
    lineup: Lineup
    full: Amounts
    last: Amounts  # the last node has the tasks that are left over


class Spreader:
    """Lays out the jobs that have these tasks, in one partition.

    `crowd` is how many jobs wait there. In a crowd, what a job leaves of a node is not wasted, and small nodes would
    use up `max_nodes`.
    """

    def __init__(
        self,
        tasks: Tasks,
        pool: Pool,
        settings: Settings,
        sizes: Sequence[Size],
        bounds: Bounds,
        crowd: int,
    ) -> None:
        self._tasks, self._pool, self._bounds = tasks, pool, bounds
        self._crowd, self._fair_nodes = crowd, settings.daemon.caps.nodes // crowd
        types = types_that_meet(tasks.constraint, pool) if tasks.constraint else ()
        self._types = types or ()
        names = {*tasks.excluded_nodes, *tasks.named_nodes}  # a node that it names is not one of the new ones it needs
        self._excluded = tuple(sorted(name for name in names if name.startswith(settings.scheduler.node_prefix)))
        # A node is taken to have one socket, unless the job names a type and says that it has more.
        per_socket = tasks.per_socket * (tasks.sockets_per_node or 1) if bounds.heeds_tasks_per_socket else 0
        self._most_here = min(filter(None, (tasks.count, tasks.per_node, per_socket)))
        self._least = max(tasks.least_nodes, bounds.least_nodes, len(tasks.named_nodes))
        self._most = min(tasks.most_nodes or math.inf, bounds.most_nodes, max(tasks.count, self._least))
        if tasks.per_node:
            self._least = max(self._least, divide_up(tasks.count, tasks.per_node))
            self._most = min(self._most, self._least)

        kind = self._needs(Amounts(0, 0, 0, int(GPU_GRES in tasks.gres_names)), Lineup(1, pool.sizes, [], True))
        self._lineups = Lineups(tasks, pool, kind, sizes, bounds.shared_cpus_per_node)
        self._refusal = self._why_never(types)
        # Most jobs have one node and nothing to choose.
        lineups = self._lineups.for_memory(Memory(0, 0, 0))
        is_free = min(bounds.cpus_per_node, bounds.shared_cpus_per_node, bounds.ram_mib_per_node) == math.inf
        is_plain = is_free and self._most == len(lineups) == 1 and not (self._refusal or tasks.whole_node)
        self._only_lineup = lineups[0] if is_plain else None

    def layouts(self, memory: Memory, compare_prices: bool = True) -> tuple[Layout, ...]:
        """List the ways to run a job, best first. If there is none, the one listed shows what it lacks."""
        if lineup := self._only_lineup:
            amounts = self._tasks.on_node(memory, self._tasks.count, 1, lineup.threads, self._bounds.by_core)
            return (Layout((Part(self._needs(amounts, lineup), 1),)),)
        lineups, refusal = self._lineups.for_memory(memory), self._refusal
        if not lineups:
            lineups = self._lineups.for_memory(Memory(0, 0, 0))
            refusal = refusal or (
                "With --exclusive it gets every CPU of a node, and no size has its --mem-per-cpu for them all. "
                "Use --mem instead."
            )
        if not refusal and (spreads := list(self._spreads(lineups, memory, compare_prices))):
            return tuple(map(self._layout, self._best_first(spreads) if len(spreads) > 1 else spreads))
        lineup, nodes = lineups[-1], max(int(self._most), self._least)
        here = divide_up(self._tasks.count, nodes)
        needs = self._needs(self._amounts(memory, here, nodes, lineup), lineup)
        if refusal := refusal or self._past_bounds(memory, here, nodes):
            needs = replace(needs, unservable=refusal)
        return (Layout((Part(needs, max(nodes - len(self._tasks.named_nodes), 1)),)),)

    def _why_never(self, types: tuple[str, ...] | None) -> str | None:
        tasks = self._tasks
        if len(tasks.named_nodes) >= self._least:
            return "It names its nodes with --nodelist, so a new node would not help."
        if unknown := tasks.gres_names - {GPU_GRES, SCRATCH_GRES}:
            return f"It needs the generic resource {min(unknown)!r}, which new nodes don't have."
        if types is None:
            return f"Its --constraint can't be met: a new node's features are {COMMON_FEATURE} and its instance type."
        if tasks.sockets_per_node > 1 and not types:
            return (
                f"It needs {tasks.sockets_per_node} sockets on a node, and EC2 doesn't say which instance types have "
                "more than one. Drop --sockets-per-node, or name such a type with --constraint."
            )
        if self._lineups.offered and not self._lineups.suited:
            if tasks.threads_per_core > max(size.threads_per_core for size in self._lineups.offered):
                return f"No size of partition {self._pool.name} has {tasks.threads_per_core} threads to a core."
            return f"No size of partition {self._pool.name} has {tasks.cores_per_socket} cores to a socket."
        least = max(self._least, divide_up(tasks.count, self._most_here))
        if least > self._most:
            return f"It needs {least} nodes, and may have at most {counted(int(self._most), 'node')}."
        return None

    def _spreads(self, lineups: Iterable[Lineup], memory: Memory, compare_prices: bool) -> Iterator[_Spread]:
        count = self._tasks.count
        for lineup in lineups:
            machines = lineup.machines if compare_prices else lineup.largest
            fits = {self._tasks_that_fit(machine, memory, lineup) for machine in machines} - {0}
            ways = {(max(divide_up(count, fit), self._least), fit) for fit in fits}
            if self._tasks.gres_per_job:  # these are shared out too, so more nodes may be needed than the tasks fill
                total = max(self._tasks.gres_per_job.values())
                ways |= {(divide_up(total, each.gpus), 0) for each in machines if each.gpus}
            # Tasks are shared evenly, or else fill all nodes but the last. Slurm takes whichever nodes there are.
            shares = {(nodes, divide_up(count, nodes)) for nodes, _ in ways if nodes}
            if compare_prices and not self._tasks.gres_per_job:
                shares |= {(nodes, fit) for nodes, fit in ways if fit * (nodes - 1) < count}
            for nodes, here in sorted(shares):
                may_be = self._least <= nodes <= self._most and here <= self._most_here
                if may_be and (spread := self._spread(memory, lineup, machines, nodes, here)):
                    yield spread

    def _tasks_that_fit(self, machine: Machine, memory: Memory, lineup: Lineup) -> int:
        """Return the most tasks that a machine holds. What the whole job shares out, such as --gpus, is left aside."""

        def fits(here: int) -> bool:
            amounts = self._amounts(memory, here, self._tasks.count, lineup)
            return holds(machine, amounts) and not self._past_bounds(memory, here, self._tasks.count)

        low, high = 0, min(self._most_here, machine.cores // self._tasks.cpus_each)
        if high == 1 or (high and fits(high)):  # the caller tries the answer in any case
            return high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if fits(middle) else (low, middle)
        return low

    def _spread(self, memory: Memory, lineup: Lineup, machines: list[Machine], nodes: int, here: int) -> _Spread | None:
        last = full = self._amounts(memory, here, nodes, lineup)
        if self._past_bounds(memory, here, nodes):
            return None
        if nodes == 1:
            is_shared = lineup.is_shared and full.ram_bytes and not self._tasks.whole_node
            crowd = self._crowd if is_shared else 1
            prices = (each.price / min(crowd, copies_on(each, full)) for each in machines if holds(each, full))
            price = min(prices, default=math.inf)
        else:
            if not (self._tasks.per_node or self._tasks.named_nodes):
                last = self._amounts(memory, max(self._tasks.count - here * (nodes - 1), 1), nodes, lineup)
            price = least_price(machines, full) * (nodes - 1) + least_price(machines, last)
        return _Spread(nodes, price, lineup, full, last) if price < math.inf else None

    def _best_first(self, spreads: list[_Spread]) -> list[_Spread]:
        """Keep the best buy, and what may do when a cap or a shortage bars that: the fewest, cheapest and smallest."""
        spreads.sort(key=lambda spread: (spread.nodes, spread.price))
        fair = [spread for spread in spreads if spread.nodes <= max(self._fair_nodes, spreads[0].nodes)]
        most_price = min(spread.price for spread in fair) * PREMIUM_FOR_FEWER_NODES
        best = next(spread for spread in fair if spread.price <= most_price)
        alike = (spread for spread in spreads if spread.nodes == best.nodes and spread.lineup is not best.lineup)
        cheapest = min(spreads, key=lambda spread: spread.price)
        return list(dict.fromkeys([best, next(alike, best), spreads[0], cheapest, spreads[-1]]))

    def _layout(self, spread: _Spread) -> Layout:
        full = self._needs(spread.full, spread.lineup)
        if spread.last == spread.full:
            return Layout((Part(full, spread.nodes - len(self._tasks.named_nodes)),))
        return Layout((Part(full, spread.nodes - 1), Part(self._needs(spread.last, spread.lineup), 1)))

    def _amounts(self, memory: Memory, here: int, nodes: int, lineup: Lineup) -> Amounts:
        return self._tasks.on_node(memory, here, nodes, lineup.threads, self._bounds.by_core)

    def _past_bounds(self, memory: Memory, here: int, nodes: int) -> str | None:
        bounds = self._bounds
        most_cpus = min(bounds.cpus_per_node, bounds.shared_cpus_per_node)
        if most_cpus == bounds.ram_mib_per_node == math.inf:
            return None
        amounts = self._tasks.on_node(memory, here, nodes)  # these limits count what was asked for, not whole cores
        if amounts.cores > most_cpus:
            return f"It needs more CPUs on one node than the {most_cpus:.0f} that Slurm's limits allow it."
        if amounts.ram_bytes > bounds.ram_mib_per_node * MIB:
            return f"It needs more memory on one node than the {bounds.ram_mib_per_node:.0f} MiB that Slurm allows it."
        return None

    def _needs(self, amounts: Amounts, lineup: Lineup) -> Needs:
        pool = self._pool
        return Needs(
            *amounts,
            arch=pool.arch,
            preemptible=pool.preemptible,
            exclusive=self._tasks.whole_node or not (amounts.ram_bytes and lineup.is_shared),  # --mem=0 is all memory
            role=pool.role,
            pool=pool.name,
            sizes=lineup.sizes,
            instance_types=self._types,
            excluded=self._excluded,
        )
