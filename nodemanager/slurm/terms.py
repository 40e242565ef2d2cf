"""The terms on which one user's jobs may start in one partition: its state and limits, and those of the accounts."""

import math
from collections.abc import Mapping

from nodemanager.model.quantities import MIB, format_seconds
from nodemanager.model.scheduler import Layout, Limit
from nodemanager.slurm.accounts import JOBS, MINUTES, AccountLimit
from nodemanager.slurm.layouts import Bounds
from nodemanager.slurm.needs import Memory, memory_of
from nodemanager.slurm.notation import GPU_GRES, SCRATCH_GRES, count_tres
from nodemanager.slurm.partitions import Partition
from nodemanager.slurm.policy import Policy
from nodemanager.slurm.replies import JobRecord, number, words

# A job starts no sooner than this on a node that has yet to be launched.
BOOT_SECONDS = 120.0
_NAMED_ITS_MEMORY = {"JOB_MEM_SET", "EXACT_MEMORY_REQUESTED"}  # the flag in 22.05, and later
_YEAR_MINUTES = 525_600  # what Slurm assumes of a job with no time limit


class Terms:
    """The terms for all jobs with the user, account and QOS of `job`. That user has `running` jobs running."""

    def __init__(self, job: JobRecord, name: str, policy: Policy, running: int, now: float) -> None:
        self._name, self._policy, self._qos, self._now = name, policy, job.qos, now
        self._partition = partition = policy.partitions.get(name, Partition())
        self._closed = self._why_closed(job)
        self._reservations = [
            each for each in policy.reservations.values() if each.bars_new_nodes(name) and each.end_at > now
        ]
        self.limits = self._limits(job, running) if "limits" in policy.enforced else []
        self._max_minutes = self._unless_waived(partition.max_minutes, "PartitionTimeLimit")
        self._max_nodes = self._unless_waived(partition.max_nodes, "PartitionMaxNodes")
        waives_least = partition.min_nodes > 1 and self._has_flag("PartitionMinNodes")
        self.bounds = Bounds(
            least_nodes=1 if waives_least else partition.min_nodes,
            most_nodes=max(min(self._max_nodes, self._least("node", "job"), self._least("node", "running")), 1),
            cpus_per_node=self._least("cpu", "node"),
            ram_mib_per_node=min(partition.max_mib_per_node, self._least("mem", "node")),
            shared_cpus_per_node=partition.max_cpus_per_node,
            by_core=policy.allocates_by_core,
            heeds_tasks_per_socket=policy.heeds_tasks_per_socket,
        )

    def memory(self, job: JobRecord) -> Memory:
        """Return the job's memory here. One that names none shows the default of the last partition Slurm tried."""
        memory = memory_of(job)
        if job.partition == self._name or words(job.flags) & _NAMED_ITS_MEMORY:
            return memory
        default = self._partition.default_mib_per_node, self._partition.default_mib_per_cpu
        return Memory(*default, memory.tmp_mib) if any(default) else memory

    def refusal(self, job: JobRecord, least_nodes: int) -> str | None:
        """Say why the partition would not start this job, however many nodes it had."""
        if self._closed:
            return self._closed
        if least_nodes > self._max_nodes:
            return f"It needs {least_nodes} nodes, and partition {self._name} has MaxNodes={self._max_nodes}."
        if self._max_minutes < math.inf and minutes_of(job, self._max_minutes) > self._max_minutes:
            return f"Its time limit is over partition {self._name}'s MaxTime, {format_seconds(self._max_minutes * 60)}."
        if job.resv_name:
            return self._why_not_in_reservation(job.resv_name)
        if self._partition.needs_reservation:
            return f"Partition {self._name} runs only jobs that are in a reservation."
        for each in self._reservations:
            if self._now + BOOT_SECONDS + minutes_of(job, self._max_minutes) * 60 > each.start_at:
                return f"It would not end before reservation {each.name}, which holds every node {each.period}."
        return None

    def draws(self, job: JobRecord, layout: Layout, node_share: float) -> tuple[tuple[Limit, float], ...] | str:
        """List what the job would take of each limit that it shares with others, or say which it alone would pass.

        `node_share` is the least part of a node that it takes, as jobs on one node count as one node between them.
        """
        minutes, totals = minutes_of(job, self._max_minutes), self._totals(job, layout)
        draws = []
        for limit in self.limits:
            amount: float = minutes if limit.resource == MINUTES else totals.get(limit.resource, 0)
            if limit.scope == "node":
                amount /= layout.nodes
            if limit.by_the_minute:
                amount *= minutes
            if amount > limit.most:
                return f"It asks for more than Slurm allows it: {limit.name}."
            if amount and limit.scope == "running":
                is_shared = limit.resource == "node" and not limit.by_the_minute
                draws.append((Limit(limit.name, limit.most - limit.used), amount * node_share if is_shared else amount))
        return tuple(draws)

    def _totals(self, job: JobRecord, layout: Layout) -> Mapping[str, int]:
        # These are what Slurm holds against a limit before it starts a job: what was asked for, not whole cores.
        totals = dict(count_tres(job.tres_req_str))
        totals[JOBS], totals["node"] = 1, layout.nodes
        totals["cpu"] = max(totals.get("cpu", 0), number(job.cpus), layout.nodes)
        if number(job.memory_per_node):
            totals["mem"] = sum(needs.ram_bytes * nodes for needs, nodes in layout.parts) // MIB
        for name in (f"gres/{GPU_GRES}", f"gres/{SCRATCH_GRES}"):
            if name in totals and name.removeprefix("gres/") in (job.tres_per_node or ""):
                totals[name] = totals[name] * layout.nodes // (count_tres(job.tres_req_str).get("node") or 1)
        return totals

    def _why_closed(self, job: JobRecord) -> str | None:
        partition, name = self._partition, self._name
        if partition.state not in ("UP", "DRAIN"):  # one that is draining still starts the jobs that it has
            return f"Partition {name} is {partition.state}."
        if "associations" in self._policy.enforced and (partition.allowed_accounts or partition.denied_accounts):
            # From 23.02, allowing an account allows those under it. In doubt, the job is given its nodes.
            lineage = {job.account, *self._policy.accounts.lineage(job.account or "")}
            allowed = partition.allowed_accounts
            if lineage.isdisjoint(allowed) if allowed else job.account in partition.denied_accounts:
                return f"Partition {name} does not allow account {job.account}."
        if "qos" in self._policy.enforced and job.qos:
            allowed = partition.allowed_qos
            if job.qos not in allowed if allowed else job.qos in partition.denied_qos:
                return f"Partition {name} does not allow QOS {job.qos}."
        return None

    def _why_not_in_reservation(self, names: str) -> str | None:
        for reservation in filter(None, map(self._policy.reservations.get, names.split(","))):
            has_begun = reservation.start_at <= self._now
            if "FLEX" in reservation.flags or ("ANY_NODES" in reservation.flags and has_begun):
                return None
        return f"It runs only in reservation {names}, and a new node would not be part of that."

    def _limits(self, job: JobRecord, running: int) -> list[AccountLimit]:
        order = list(dict.fromkeys(filter(None, (self._partition.qos, job.qos))))
        if len(order) > 1 and self._has_flag("OverPartQOS"):
            order.reverse()
        limits = self._policy.accounts.limits_on(number(job.user_id), job.user, job.account or "", self._name, order)
        if limits is None:
            # Start with one job, and then as many more as are running, so that each round of boots doubles them.
            name = f"limits on user {job.user} that can't be read, so nodes are added as that user's jobs start"
            return [AccountLimit(name, "", JOBS, "running", False, max(running, 1), 0)]
        return limits

    def _least(self, resource: str, scope: str) -> float:
        of_kind = (limit for limit in self.limits if (limit.resource, limit.scope) == (resource, scope))
        return min((limit.most for limit in of_kind if not limit.by_the_minute), default=math.inf)

    def _unless_waived(self, most: float, flag: str) -> float:
        return math.inf if most < math.inf and self._has_flag(flag) else most

    def _has_flag(self, flag: str) -> bool:
        return bool(self._qos) and flag in self._policy.qos_flags.get(self._qos or "", "").split(",")


def minutes_of(job: JobRecord, max_minutes: float) -> float:
    """Return the least time for which Slurm would start a job."""
    return number(job.time_minimum) or number(job.time_limit) or min(max_minutes, _YEAR_MINUTES)
