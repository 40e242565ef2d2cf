"""The releases of Slurm that the tests run: Debian 12's from this machine, and Debian 13's unpacked in a cache."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.boot.image import debian_mirror
from tests.support.isolation import unguarded_environment

TOOLS = (
    *("slurmctld", "slurmd", "sbatch", "munged", "slurmdbd", "mariadbd"),
    *("ip", "unshare", "nsenter", "setpriv", "mmdebstrap"),
)
PACKAGES = (
    *("slurmctld", "slurmd", "slurm-client", "munge"),
    *("base-files", "bash", "coreutils", "dash", "findutils", "grep", "hostname", "libc-bin", "sed", "util-linux"),
)


@dataclass(frozen=True)
class Release:
    version: str
    root: Path  # a whole system, with this release installed
    cgroup_plugin: str  # the setting under which slurmd starts where no cgroups are mounted


def what_is_missing():
    """Why this machine can't run a private cluster, or None."""
    if os.geteuid() != 0:  # first, as other users' PATH may lack sbin
        return "needs root, to make namespaces"
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        return f"needs {', '.join(missing)}; see `make system-deps`"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        return "needs the right to make namespaces"
    if "22.05" not in subprocess.run(["slurmd", "-V"], capture_output=True, text=True).stdout:
        return "needs Debian 12, with its Slurm 22.05"
    return None


def release(version):
    if version == "22.05":
        return Release(version, Path("/"), "cgroup/v1")
    assert version == "24.11", f"no Debian release is known to have Slurm {version}"
    return Release(version, _unpacked("trixie"), "disabled")


def _unpacked(suite):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nodemanager-tests"
    cache.mkdir(parents=True, exist_ok=True)
    root = cache / f"slurm-{suite}-{hashlib.sha256(repr(PACKAGES).encode()).hexdigest()[:16]}"
    with (cache / "slurm-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            with tempfile.TemporaryDirectory(dir=cache) as work:
                _unpack(suite, Path(work, "root")).rename(root)
    return root


def _unpack(suite, root):
    command = ["mmdebstrap", "--variant=extract", f"--include={','.join(PACKAGES)}", suite, root, debian_mirror()]
    done = subprocess.run(command, capture_output=True, text=True, env=unguarded_environment())
    assert done.returncode == 0, f"mmdebstrap failed:\n{done.stderr[-2000:]}"
    # Unpacking runs no install scripts, and these links are their work.
    for program in ("slurmctld", "slurmd", "slurmstepd"):
        (root / "usr/sbin" / program).symlink_to(f"{program}-wlm")
    for folder in ("bin", "sbin", "lib", "lib64"):
        if not (root / folder).exists():
            (root / folder).symlink_to(f"usr/{folder}")
    return root
