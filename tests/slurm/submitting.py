"""A site whose controller can read the daemon's file of sizes, and what a user types and sees there."""

import re
import shlex

from tests.slurm.cluster import USER_ID
from tests.slurm.site import running_site
from tests.support.waiting import wait_for

_SLURM_KEYS = "sizes_file = {cluster.folder}/sizes\nhide_threads = true"
# Each step ends only once it has seen the other, so they must run together.
_PAIR = """
meet() {{ srun -n1 -c1 --exact --mem=100 $3 /bin/sh -c "touch $1; until [ -e $2 ]; do sleep 0.1; done"; }}
meet {name}.a {name}.b "{first}" & meet {name}.b {name}.a "{second}"
wait $! && touch {name}.met
"""


def site_with(version, folder, sections, set_up):
    """Its nodes stay from one test to the next."""
    return running_site(
        version, folder, sections, set_up, idle_timeout="10m", conf_in_image=True, slurm_keys=_SLURM_KEYS
    )


def as_user(cluster, *command):
    """All that a command prints, whether or not it fails."""
    user = ("setpriv", f"--reuid={USER_ID}", f"--regid={USER_ID}", "--clear-groups")
    return cluster.run(*user, "sh", "-c", f"cd {cluster.work} && timeout 45 {shlex.join(command)} 2>&1 || true")


def pair_of_steps(name, first="", second=""):
    return _PAIR.format(name=name, first=first, second=second)


def until_met(cluster, name):
    wait_for((cluster.work / f"{name}.met").exists, "two steps to run together")


def shown(cluster, job, field):
    """A column of `squeue` as the job's user sees it, for each record of the job."""
    lines = as_user(cluster, "squeue", "--noheader", "--jobs", job, "--Format", f"{field}:900").splitlines()
    return [re.sub(r"^\(null\)$", "", line.strip()) for line in lines]


def until_told(cluster, job, words):
    def told():
        return next((text for text in shown(cluster, job, "admin_comment") if words in text), None)

    return wait_for(told, f"job {job} to be told {words!r}")
