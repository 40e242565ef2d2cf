"""The figures that are drawn from a replay's history."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nodemanager.model.budgets import format_dollars
from nodemanager.model.cost import HOUR
from nodemanager.model.quantities import counted, format_seconds
from nodemanager.model.sizes import Size
from nodemanager.planning.packing.lower_bound import lower_bound
from nodemanager.simulation.history import History, JobRun, NodeLife


@dataclass(slots=True)
class Bill:
    """The part of the bill that is for one size, or for one role."""

    name: str
    nodes: int = 0
    jobs: int = 0
    hours: float = 0.0
    instances: float = 0.0
    volumes: float = 0.0

    @property
    def total(self) -> float:
        return self.instances + self.volumes


@dataclass(frozen=True, slots=True)
class Summary:
    history: History
    lower_bound: float
    sizes: tuple[Bill, ...]  # dearest first
    roles: tuple[Bill, ...]  # likewise
    idle_share: float  # of the bill, for nodes with no running job
    busy_core_share: float  # of the core-hours paid for
    peak_nodes: int
    start: float
    end: float
    mean_wait: float
    p95_wait: float
    longest_wait: float

    @property
    def instances(self) -> float:
        return sum(size.instances for size in self.sizes)

    @property
    def volumes(self) -> float:
        return sum(size.volumes for size in self.sizes)


def summarize(history: History, sizes: Sequence[Size]) -> Summary:
    nodes, runs = history.nodes, history.runs
    runs_on: dict[str, list[JobRun]] = {node.id: [] for node in nodes}
    for run in runs:
        runs_on[run.node].append(run)
    waits = history.waits
    idle = sum(node.shape.price * _idle_seconds(node, runs_on[node.id]) for node in nodes) / HOUR
    paid_cores = sum(node.shape.cores * (node.terminated - node.launched) for node in nodes)
    busy_cores = sum(run.traced.job.needs.cores * run.traced.runtime for run in runs)
    hours = [run.traced.runtime / HOUR for run in runs]
    return Summary(
        history=history,
        lower_bound=lower_bound([run.traced.job for run in runs], sizes, hours),
        sizes=_bills_by(lambda node: node.shape.size, nodes, runs_on),
        roles=_bills_by(lambda node: node.role, nodes, runs_on),
        idle_share=idle / history.bill if idle else 0.0,
        busy_core_share=busy_cores / paid_cores if paid_cores else 0.0,
        peak_nodes=_peak(nodes),
        start=min([*(node.launched for node in nodes), *(run.traced.submit for run in runs)], default=0.0),
        end=max((node.terminated for node in nodes), default=0.0),
        mean_wait=waits.mean,
        p95_wait=waits.p95,
        longest_wait=waits.longest,
    )


def rows_of(bills: Sequence[Bill], total: float, most: int, noun: str) -> list[tuple[Bill, str]]:
    """Return the first bills and one for all the rest, each with its dollars, rounded so that they sum to `total`."""
    rows, rest = list(bills[:most]), bills[most:]
    if rest:
        rows.append(
            Bill(
                counted(len(rest), f"other {noun}"),
                sum(bill.nodes for bill in rest),
                sum(bill.jobs for bill in rest),
                sum(bill.hours for bill in rest),
                sum(bill.instances for bill in rest),
                sum(bill.volumes for bill in rest),
            )
        )
    if total < 0.01:
        return [(bill, format_dollars(bill.total)) for bill in rows]
    cents = [math.floor(bill.total * 100) for bill in rows]
    by_remainder = sorted(range(len(rows)), key=lambda row: cents[row] - rows[row].total * 100)
    for row in by_remainder[: max(round(round(total, 2) * 100) - sum(cents), 0)]:
        cents[row] += 1
    return [(bill, format_dollars(amount / 100)) for bill, amount in zip(rows, cents, strict=True)]


def roughly(seconds: float) -> str:
    """Format a duration in its two largest units, as in `30d 21h`."""
    return " ".join(re.findall(r"[0-9.]+[a-z]", format_seconds(seconds))[:2])


def _idle_seconds(node: NodeLife, runs: Sequence[JobRun]) -> float:
    idle, busy_until = 0.0, node.launched
    for run in sorted(runs, key=lambda run: run.start):
        idle += max(0.0, run.start - busy_until)
        busy_until = max(busy_until, run.start + run.traced.runtime)
    return idle + max(0.0, node.terminated - busy_until)


def _bills_by(
    name_of: Callable[[NodeLife], str], nodes: Sequence[NodeLife], runs_on: dict[str, list[JobRun]]
) -> tuple[Bill, ...]:
    bills = {name: Bill(name) for name in dict.fromkeys(map(name_of, nodes))}
    for node in nodes:
        bill, hours = bills[name_of(node)], (node.terminated - node.launched) / HOUR
        bill.nodes += 1
        bill.jobs += len(runs_on[node.id])
        bill.hours += hours
        bill.instances += node.shape.instance_price * hours
        bill.volumes += (node.shape.price - node.shape.instance_price) * hours
    return tuple(sorted(bills.values(), key=lambda bill: -bill.total))


def _peak(nodes: Sequence[NodeLife]) -> int:
    up = peak = 0
    for _, step in sorted(change for node in nodes for change in ((node.launched, 1), (node.terminated, -1))):
        up += step
        peak = max(peak, up)
    return peak
