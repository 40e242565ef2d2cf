"""Builds the guests' kernel and root disk on first use, and keeps them in the user's cache.

Packages are only unpacked: lvm2's install scripts would scan the disks of the machine that runs them.
"""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

PACKAGES = (
    *("base-files", "bash", "coreutils", "dash", "diffutils", "findutils", "grep", "gzip", "libc-bin", "mount", "sed"),
    *("util-linux", "systemd", "udev", "kmod", "iproute2", "curl", "lvm2", "xfsprogs", "e2fsprogs"),
)
KERNEL_PACKAGE = "linux-image-cloud-amd64"
TOOLS = ("qemu-system-x86_64", "mmdebstrap", "sfdisk", "mke2fs", "depmod", "apt-get")
OVERLAY = Path(__file__).with_name("overlay")
ACCOUNTS = {
    "etc/passwd": "root:x:0:0::/root:/bin/bash\njob:x:1000:1000::/:/bin/bash\n",
    "etc/group": "root:x:0:\njob:x:1000:\n",
    "etc/machine-id": "0123456789abcdef0123456789abcdef\n",
}
# These would slow every boot, or take the serial ports from the tests.
MASKED_UNITS = ("ldconfig.service", "systemd-hwdb-update.service", "getty.target", "timers.target")
PARTITION_OFFSET = 2**20


@dataclass(frozen=True)
class Image:
    kernel: Path
    disk: Path


def what_is_missing():
    """Why this machine can't build or boot the image, or None."""
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        return f"needs {', '.join(missing)}"
    if os.geteuid() != 0:
        return "needs root, to give the image's files their owners"
    if platform.freedesktop_os_release()["ID"] != "debian" or platform.machine() != "x86_64":
        return "needs Debian on x86_64, whose packages the image is made from"
    return None


def cached_image(packages=PACKAGES):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nodemanager-tests"
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / _recipe_key(packages)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as work:
                _build(packages, Path(work)).rename(folder)
    return Image(folder / "kernel", folder / "disk")


def _recipe_key(packages):
    files = [Path(__file__), *sorted(path for path in OVERLAY.rglob("*") if path.is_file())]
    recipe = [_suite(), packages, *((path.name, path.read_bytes()) for path in files)]
    return hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]


def _build(packages, work):
    root, result = work / "root", work / "result"
    result.mkdir()
    run_tool("mmdebstrap", "--variant=extract", f"--include={','.join(packages)}", _suite(), root, debian_mirror())
    _add_kernel(root, work)
    next(root.glob("boot/vmlinuz-*")).rename(result / "kernel")
    _configure(root)
    _write_disk(root, result / "disk")
    return result


def _add_kernel(root, work):
    depends = run_tool("apt-cache", "depends", KERNEL_PACKAGE).split()
    run_tool("apt-get", "download", depends[depends.index("Depends:") + 1], cwd=work)
    unpacked = work / "kernel"
    run_tool("dpkg-deb", "--extract", next(work.glob("*.deb")), unpacked)
    modules = next(unpacked.glob("**/lib/modules/*"))
    shutil.copytree(unpacked / "boot", root / "boot", dirs_exist_ok=True)
    (root / "lib/modules").mkdir(exist_ok=True)
    shutil.move(modules, root / "lib/modules" / modules.name)
    run_tool("depmod", "--basedir", root, modules.name)


def _configure(root):
    shutil.copytree(OVERLAY, root, dirs_exist_ok=True)
    for name, text in ACCOUNTS.items():
        (root / name).write_text(text)
    units = root / "etc/systemd/system"
    for unit in MASKED_UNITS:
        (units / unit).symlink_to("/dev/null")
    (units / "multi-user.target.wants").mkdir(exist_ok=True)
    (units / "multi-user.target.wants/agent.service").symlink_to("../agent.service")


def _write_disk(root, disk):
    with disk.open("wb") as file:
        file.truncate(2 * 2**30)
    run_tool("sfdisk", disk, input=f"start={PARTITION_OFFSET // 512}\n")
    run_tool("mke2fs", "-q", "-t", "ext4", "-d", root, "-E", f"offset={PARTITION_OFFSET}", disk, "2000M")


def _suite():
    return platform.freedesktop_os_release()["VERSION_CODENAME"]


def debian_mirror():
    """Wherever this machine gets its own Debian packages."""
    found = run_tool("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", f"Codename: {_suite()}")
    assert found, "apt knows no Debian mirror; run apt-get update"
    return found.split()[0]


def run_tool(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stderr[-2000:]}"
    return done.stdout
