"""What one job needs on each of its nodes. Slurm gives totals and ratios; this spreads them evenly."""

import re
from collections import Counter

from nodemanager.model.quantities import GIB, MIB
from nodemanager.model.requests import Needs
from nodemanager.model.settings import Pool
from nodemanager.slurm.notation import GPU_GRES, SCRATCH_GRES, count_gres
from nodemanager.slurm.replies import JobRecord, number, words

OUR_FEATURE = "nodemanager"

_INSTANCE_TYPE = re.compile(r"[a-z][a-z0-9-]*\.[a-z0-9-]+")
_WHOLE_NODE = {"NONE", "USER", "MCS", "TOPO"}  # the kinds of --exclusive


def needs_of(job: JobRecord, pool: Pool, largest_cores: int | None) -> tuple[Needs, int]:
    """The needs on each node, and the number of nodes. Raises ValueError if the record makes no sense."""
    tasks = _tasks(job)
    nodes = _nodes(job, tasks, largest_cores)
    tasks_here = number(job.tasks_per_node) or _divide_up(tasks, nodes)
    gres = _gres_per_node(job, nodes, tasks_here)
    gpus = gres[GPU_GRES]
    cores = max(
        tasks_here * (number(job.cpus_per_task) or 1),
        number(job.minimum_cpus_per_node),
        gpus * count_gres(job.cpus_per_tres)[GPU_GRES],
    )
    ram_mib = (
        gpus * count_gres(job.memory_per_tres)[GPU_GRES]
        or number(job.memory_per_node)
        or number(job.memory_per_cpu) * cores
    )
    scratch_gib = max(gres[SCRATCH_GRES], _divide_up(number(job.minimum_tmp_disk_per_node) * MIB, GIB))
    needs = Needs(
        cores=cores,
        ram_bytes=ram_mib * MIB,
        scratch_bytes=scratch_gib * GIB,
        gpus=gpus,
        arch=pool.arch,
        preemptible=pool.preemptible,
        exclusive=not ram_mib or bool(words(job.shared) & _WHOLE_NODE),  # --mem=0 is all of a node's memory
        role=pool.role,
        pool=pool.name,
        sizes=pool.sizes,
        unservable=_unservable(job, gres),
    )
    return needs, nodes


def _tasks(job: JobRecord) -> int:
    return number(job.tasks) or _divide_up(number(job.cpus), number(job.cpus_per_task) or 1) or 1


def _nodes(job: JobRecord, tasks: int, largest_cores: int | None) -> int:
    """As few as the job and the pool's sizes allow."""
    least, most = number(job.node_count) or 1, number(job.max_nodes)
    tasks_that_fit = number(job.tasks_per_node) or (largest_cores or 0) // (number(job.cpus_per_task) or 1)
    needed = _divide_up(tasks, tasks_that_fit) if tasks_that_fit else 1
    return max(least, min(needed, most or needed))


def _gres_per_node(job: JobRecord, nodes: int, tasks_here: int) -> Counter[str]:
    gres = count_gres(job.tres_per_node) | count_gres(job.tres_per_socket)
    gres |= Counter({name: _divide_up(count, nodes) for name, count in count_gres(job.tres_per_job).items()})
    gres |= Counter({name: count * tasks_here for name, count in count_gres(job.tres_per_task).items()})
    del gres["cpu"]  # later releases repeat --cpus-per-task here
    return gres


def _unservable(job: JobRecord, gres: Counter[str]) -> str | None:
    if job.required_nodes:
        return "It names its nodes with --nodelist, so a new node would not help."
    if unknown := sorted(gres.keys() - {GPU_GRES, SCRATCH_GRES}):
        return f"It needs the generic resource {unknown[0]!r}, which new nodes don't have."
    if job.features and not _could_meet(job.features):
        return f"Its --constraint can't be met: a new node's features are {OUR_FEATURE} and its instance type."
    return None


def _could_meet(constraint: str) -> bool:
    names = re.findall(r"[^&|,()\[\]]+", re.sub(r"\*\d+", "", constraint))
    check = any if "|" in constraint else all
    return check(name == OUR_FEATURE or _INSTANCE_TYPE.fullmatch(name) for name in names)


def _divide_up(amount: int, parts: int) -> int:
    return -(-amount // parts)
