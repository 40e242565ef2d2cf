"""What a job asks for, and what that comes to on one node. Slurm gives totals and ratios, not a node's share."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from nodemanager.model.quantities import GIB, MIB
from nodemanager.slurm.notation import GPU_GRES, SCRATCH_GRES, count_gres, count_tres, expand_hosts
from nodemanager.slurm.replies import JobRecord, number, words

_WHOLE_NODE = {"NONE", "USER", "MCS", "TOPO"}  # the kinds of --exclusive
_UNLIMITED = 0xFFFE  # from here up, 22.05 means "not set" in a count of tasks
_task_fields = attrgetter(
    *("cpus", "tasks", "cpus_per_task", "minimum_cpus_per_node", "node_count", "max_nodes"),
    *("tasks_per_node", "tasks_per_socket", "tasks_per_core"),
    *("threads_per_core", "cores_per_socket", "sockets_per_node"),
    *("tres_per_job", "tres_per_node", "tres_per_socket", "tres_per_task", "cpus_per_tres", "memory_per_tres"),
    *("shared", "features", "required_nodes", "excluded_nodes"),
)


class Memory(NamedTuple):
    """A job's memory and `--tmp`. They are kept apart from its tasks, as they vary far more from job to job."""

    per_node_mib: int
    per_cpu_mib: int
    tmp_mib: int


class Amounts(NamedTuple):
    """What a job takes of one node."""

    cores: int  # hardware threads, as a size counts them
    ram_bytes: int  # none is all of it
    scratch_bytes: int
    gpus: int


@dataclass(frozen=True, slots=True, eq=False)
class Tasks:
    """A job's tasks, and its rules on where they go. Zero stands for a rule that it didn't give."""

    count: int
    cpus_each: int
    least_nodes: int
    most_nodes: int
    least_cpus_per_node: int
    per_node: int
    per_socket: int
    per_core: int
    threads_per_core: int
    cores_per_socket: int
    sockets_per_node: int
    gres_per_job: Mapping[str, int]
    gres_per_node: Mapping[str, int]
    gres_per_task: Mapping[str, int]
    cpus_per_gpu: int
    mib_per_gpu: int
    whole_node: bool
    constraint: str
    named_nodes: tuple[str, ...]
    excluded_nodes: tuple[str, ...]

    @property
    def gres_names(self) -> set[str]:
        lists = self.gres_per_job, self.gres_per_node, self.gres_per_task
        # Later releases repeat --cpus-per-task among these.
        return {name for gres in lists for name, count in gres.items() if count} - {"cpu"}

    def on_node(self, memory: Memory, here: int, nodes: int, threads: int = 1, by_core: bool = False) -> Amounts:
        """Return what `here` tasks take of one of the job's `nodes`, whose cores have `threads` threads each.

        Slurm never puts two jobs on one core. With `by_core`, as under CR_Core_Memory, it also counts memory for the
        threads that it adds to make whole cores.
        """
        gpus = scratch_gib = 0  # job_submit.lua has put a partition's default_scratch among the job's GRES
        if self.gres_per_job or self.gres_per_node or self.gres_per_task:
            gpus, scratch_gib = self._gres(GPU_GRES, here, nodes), self._gres(SCRATCH_GRES, here, nodes)
        cores = cpus = max(here * self.cpus_each, self.least_cpus_per_node, gpus * self.cpus_per_gpu)
        if threads > 1:
            usable = min(self.threads_per_core or threads, threads)
            whole_cores = divide_up(cpus, usable)
            if self.per_core:
                whole_cores = max(whole_cores, divide_up(here, self.per_core) * divide_up(self.cpus_each, usable))
            cores, cpus = whole_cores * threads, whole_cores * usable if by_core else cpus
        ram_mib = gpus * self.mib_per_gpu or memory.per_node_mib or memory.per_cpu_mib * cpus
        return Amounts(cores, ram_mib * MIB, max(scratch_gib, divide_up(memory.tmp_mib, 1024)) * GIB, gpus)

    def _gres(self, name: str, here: int, nodes: int) -> int:
        for_job = divide_up(self.gres_per_job.get(name, 0), nodes)
        return max(for_job, self.gres_per_node.get(name, 0), self.gres_per_task.get(name, 0) * here)


class TaskReader:
    """Reads jobs' tasks. Jobs that are alike get the same object, and a long queue has few kinds."""

    def __init__(self) -> None:
        self._known: dict[object, Tasks] = {}

    def read(self, job: JobRecord) -> Tasks:
        """Return a job's tasks. Raises ValueError if the record makes no sense."""
        least_nodes = number(job.node_count) or 1
        if least_nodes > 1 and not job.nodes:
            # A pending job's node count is Slurm's guess, which for `-N 1-4` is 4.
            least_nodes = count_tres(job.tres_req_str).get("node") or least_nodes
        key = least_nodes, _task_fields(job)
        return self._known.get(key) or self._known.setdefault(key, _tasks_of(job, least_nodes))


def memory_of(job: JobRecord) -> Memory:
    return Memory(number(job.memory_per_node), number(job.memory_per_cpu), number(job.minimum_tmp_disk_per_node))


def divide_up(amount: int, parts: int) -> int:
    return -(-amount // parts)


def _tasks_of(job: JobRecord, least_nodes: int) -> Tasks:
    cpus, cpus_each = number(job.cpus) or 1, number(job.cpus_per_task)
    # With --overcommit there are more tasks than CPUs, and only the CPUs are allocated.
    count = min(number(job.tasks) or divide_up(cpus, cpus_each or 1), cpus)
    # 22.05 gives null for cpus_per_task, whatever was asked. A node's minimum is never below it.
    cpus_each = cpus_each or max(min(cpus // count, number(job.minimum_cpus_per_node) or cpus), 1)
    per_node, sockets = number(job.tasks_per_node), number(job.sockets_per_node)
    gres_per_node = {name: each * (sockets or 1) for name, each in count_gres(job.tres_per_socket).items()}
    for name, each in count_gres(job.tres_per_node).items():
        gres_per_node[name] = max(each, gres_per_node.get(name, 0))
    return Tasks(
        count=max(count, least_nodes),
        cpus_each=cpus_each,
        least_nodes=least_nodes,
        most_nodes=number(job.max_nodes),
        least_cpus_per_node=number(job.minimum_cpus_per_node),
        per_node=per_node,
        per_socket=_if_set(number(job.tasks_per_socket)),
        per_core=_if_set(number(job.tasks_per_core)),
        threads_per_core=number(job.threads_per_core),
        cores_per_socket=number(job.cores_per_socket),
        sockets_per_node=sockets,
        gres_per_job=count_gres(job.tres_per_job),
        gres_per_node=gres_per_node,
        gres_per_task={name: each for name, each in count_gres(job.tres_per_task).items() if name != "cpu"},
        cpus_per_gpu=count_gres(job.cpus_per_tres).get(GPU_GRES, 0),
        mib_per_gpu=count_gres(job.memory_per_tres).get(GPU_GRES, 0),
        whole_node=bool(words(job.shared) & _WHOLE_NODE),
        constraint=job.features or "",
        named_nodes=tuple(expand_hosts(job.required_nodes or "")),
        excluded_nodes=tuple(expand_hosts(job.excluded_nodes or "")),
    )


def _if_set(count: int) -> int:
    return count if count < _UNLIMITED else 0
