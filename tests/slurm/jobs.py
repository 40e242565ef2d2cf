"""Jobs that say where they run, and then wait until the test lets them end."""

from dataclasses import dataclass

from tests.support.waiting import wait_for

_SCRIPT = """
id=${{SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}}
run=$id.${{SLURM_ARRAY_TASK_ID:-0}}.${{SLURM_RESTART_COUNT:-0}}
set -e
echo kept >"$TMPDIR/data"
{then}
echo "$SLURMD_NODENAME $TMPDIR $(df --block-size=1 --output=avail "$TMPDIR" | tail -n 1)" >"$run.new"
mv "$run.new" "$run.started"
until [ -e "$id.may-end" ]; do sleep 0.1; done
grep -q kept "$TMPDIR/data"
touch "$run.ended"
"""


@dataclass(frozen=True)
class Run:
    node: str
    tmpdir: str
    free_bytes: int


class Job:
    def __init__(self, cluster, options, then):
        self._cluster = cluster
        self.id = cluster.sbatch(*options, script=_SCRIPT.format(then=then))

    def runs(self):
        """One for each time that the job, or a task of it, has started."""
        notes = [path.read_text().split() for path in sorted(self._cluster.work.glob(f"{self.id}.*.started"))]
        return [Run(node, tmpdir, int(free_bytes)) for node, tmpdir, free_bytes in notes]

    def until_started(self, times=1):
        """Returns the last of the runs."""
        wait_for(lambda: len(self.runs()) >= times, f"job {self.id} to have started {times} times", timeout=60)
        return self.runs()[-1]

    def let_end(self):
        (self._cluster.work / f"{self.id}.may-end").touch()

    def until_script_ended(self, times=1):
        wait_for(lambda: len(list(self._cluster.work.glob(f"{self.id}.*.ended"))) == times, "the script to end", 60)

    def finish(self, tasks=1):
        """Let the job end, and see from Slurm that it succeeded."""
        self.let_end()
        self.until_script_ended(tasks)
        wait_for(lambda: self.states() == {"COMPLETED"}, f"Slurm to show job {self.id} as completed")

    def states(self):
        listing = self._cluster.run("squeue", "--noheader", "--states=all", "--format=%F %T")
        return {state for id, state in map(str.split, listing.splitlines()) if id == self.id}
