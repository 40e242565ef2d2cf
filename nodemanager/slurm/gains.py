"""What a working cluster would gain from today's `slurm-config`. None of it is needed for jobs to run."""

import stat
from collections.abc import Iterator
from pathlib import Path

from nodemanager.model.partitions import HOOKS, sizes_file_of
from nodemanager.model.settings import Settings
from nodemanager.slurm.checking import LiveCluster


def gains_for(cluster: LiveCluster, settings: Settings) -> Iterator[str]:
    yield from _from_job_submit(cluster, settings)
    if "lua" not in cluster.words("CliFilterPlugins"):
        yield (
            "steps of an salloc with scratch run one at a time; to let them run together, write "
            "`slurm-config --file cli_filter.lua` beside slurm.conf on every machine, then add CliFilterPlugins=lua"
        )
    task_prolog = cluster.config.get("TaskProlog", "")
    text = cluster.read_file(task_prolog) if task_prolog.endswith(HOOKS["TaskProlog"]) else None
    if text is not None and "SLURM_STEP_GRES" not in text:
        yield (
            f"on nodes that use this machine's {task_prolog}, the steps of a job with scratch run one at a time; "
            f"to let them run together, write it anew with `slurm-config --file {HOOKS['TaskProlog']}`"
        )
    for pool in settings.pools:
        is_flat = any(node.get("ThreadsPerCore") == "1" for node in cluster.placeholders(pool))
        if is_flat and not settings.scheduler.hide_threads:
            yield f"{pool.name} refuses --threads-per-core=2; to allow it, take its NodeName line from slurm-config"
        partition = cluster.partitions.get(pool.name, {})
        is_unlimited = (partition.get("DefaultTime"), partition.get("MaxTime")) == ("NONE", "UNLIMITED")
        if is_unlimited and settings.daemon.default_time_limit:
            yield (
                f"a job in {pool.name} with no --time bills until it ends, whatever default_time_limit says; "
                "to limit it, take the partition's DefaultTime from slurm-config"
            )


def _from_job_submit(cluster: LiveCluster, settings: Settings) -> Iterator[str]:
    script, path = cluster.read_file("job_submit.lua"), sizes_file_of(settings).absolute()
    if script is None:
        return
    anew = "write it anew with `slurm-config --file job_submit.lua`"
    if "SIZES_FILE" not in script:
        yield f"job_submit.lua does not refuse a job that no size can hold, or apply default_scratch; for both, {anew}"
    elif str(path).isascii() and f'"{path}"' not in script:
        yield f"job_submit.lua does not read {path}, so it refuses no job as too large; {anew}"
    elif cluster.slurm_user_id and (folder := _closed_folder(path, cluster.slurm_user_id)):
        yield (
            f"SlurmUser can't enter {folder}, so sbatch refuses no job as too large; "
            "run the daemon as SlurmUser, or set sizes_file in [Slurm] to a path that it can read"
        )


def _closed_folder(path: Path, user_id: int) -> Path | None:
    """Find a folder above the path that only its owner, who is someone else, may enter."""
    for folder in reversed(path.parents):
        try:
            status = folder.stat()
        except OSError:
            return None
        if status.st_uid != user_id and not status.st_mode & (stat.S_IXGRP | stat.S_IXOTH):
            return folder
    return None
