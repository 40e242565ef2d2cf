"""Groups the sizes of a partition by what a job would take of them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nodemanager.model.quantities import MIB
from nodemanager.model.requests import Needs
from nodemanager.model.settings import Pool
from nodemanager.model.sizes import Size
from nodemanager.planning.offers import all_offers
from nodemanager.slurm.needs import Amounts, Memory, Tasks


class Machine(NamedTuple):
    price: float
    cores: int
    ram_bytes: int
    scratch_bytes: int
    gpus: int


@dataclass(frozen=True, eq=False)
class Lineup:
    """The sizes on which a job takes the same amounts, because they have as many threads to a core, or fewer."""

    threads: int
    sizes: tuple[str, ...]  # as Needs has them
    machines: list[Machine]  # cheapest first
    is_shared: bool  # several jobs could fill one of these

    @cached_property
    def largest(self) -> list[Machine]:
        """The machines that no other matches in every way."""
        largest: list[Machine] = []
        for machine in sorted(self.machines, key=lambda machine: machine[1:], reverse=True):
            if not any(holds(other, Amounts(*machine[1:])) for other in largest):
                largest.append(machine)
        return largest


class Lineups:
    """The sizes of a partition that suit a job's tasks. `kind` is what the job needs of any node, but for amounts."""

    def __init__(
        self, tasks: Tasks, pool: Pool, kind: Needs, sizes: Sequence[Size], shared_cpus_per_node: float
    ) -> None:
        self._tasks, self._pool, self._shared_cpus_per_node = tasks, pool, shared_cpus_per_node
        offers = all_offers(kind, sizes)
        self._prices = dict(zip((size.id for size in offers.sizes), offers.price.tolist(), strict=True))
        self.offered = offers.sizes
        self.suited = [size for size in offers.sizes if self._has_topology(size)]
        self._known: dict[int, list[Lineup]] = {}

    def for_memory(self, memory: Memory) -> list[Lineup]:
        """List the lineups for a job with this memory. There are none if it has whole nodes, and none has enough."""
        # A job that has a whole node is given all its CPUs, and --mem-per-cpu for each of them.
        mib_per_cpu = memory.per_cpu_mib if self._tasks.whole_node and not self._tasks.mib_per_gpu else 0
        if mib_per_cpu not in self._known:
            roomy = [size for size in self.suited if size.ram_bytes >= size.cores * mib_per_cpu * MIB]
            self._known[mib_per_cpu] = list(self._line_up(roomy)) if roomy or not self.suited else []
        return self._known[mib_per_cpu]

    def _has_topology(self, size: Size) -> bool:
        tasks = self._tasks
        cores = max(tasks.cores_per_socket, 1) * max(tasks.sockets_per_node, 1)
        return size.threads_per_core >= tasks.threads_per_core and size.cores // size.threads_per_core >= cores

    def _line_up(self, sizes: list[Size]) -> Iterator[Lineup]:
        # Jobs can't fill a node that has more CPUs than their partition may use, so such a node is counted for one.
        small = [size for size in sizes if size.cores <= self._shared_cpus_per_node]
        if small or not sizes:
            yield from self._by_threads(small, is_shared=True)
        if len(small) < len(sizes):
            yield from self._by_threads(sizes, is_shared=False)

    def _by_threads(self, sizes: list[Size], is_shared: bool) -> Iterator[Lineup]:
        tasks = self._tasks
        counts = sorted({size.threads_per_core for size in sizes}) or [1]
        always_whole_cores = tasks.cpus_each % counts[-1] == 0 and not (tasks.threads_per_core or tasks.per_core)
        for threads in counts[-1:] if always_whole_cores else counts:
            members = [size for size in sizes if size.threads_per_core <= threads]
            names = self._pool.sizes if len(members) == len(self.offered) else tuple(size.id for size in members)
            machines = (
                Machine(self._prices[size.id], size.cores, size.ram_bytes, size.most_scratch_bytes, size.gpus)
                for size in members
            )
            yield Lineup(threads, names, sorted(machines), is_shared)


def holds(machine: Machine, amounts: Amounts) -> bool:
    return (
        amounts.cores <= machine.cores
        and amounts.ram_bytes <= machine.ram_bytes
        and amounts.scratch_bytes <= machine.scratch_bytes
        and amounts.gpus <= machine.gpus
    )


def least_price(machines: Iterable[Machine], amounts: Amounts) -> float:
    return next((machine.price for machine in machines if holds(machine, amounts)), math.inf)


def copies_on(machine: Machine, amounts: Amounts) -> int:
    return min(int(has // wanted) for has, wanted in zip(machine[1:], amounts, strict=True) if wanted)
