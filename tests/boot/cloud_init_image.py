"""The guests' image with Debian's own cloud-init and systemd-networkd added, and its seed for one instance."""

import fcntl
import hashlib
import tempfile
from pathlib import Path

from tests.boot import image as plain
from tests.boot.image import PARTITION_OFFSET, Image, run_tool

PACKAGES = (*plain.PACKAGES, "cloud-init", "hostname")
UNITS = (
    *("cloud-init-local", "cloud-init", "cloud-config", "cloud-final"),
    *("systemd-networkd", "systemd-networkd-wait-online"),
)
SEED = "var/lib/cloud/seed/nocloud"
# With NoCloud alone, no metadata service is ever looked for. The modules left out would only slow the boot.
CONFIG = """\
datasource_list: [NoCloud]
cloud_init_modules: []
cloud_config_modules: []
cloud_final_modules: [scripts-user]
system_info: {network: {renderers: [networkd]}}
"""


def cached_cloud_init_image():
    cache = plain.cached_image().disk.parent.parent
    recipe = plain._recipe_key(PACKAGES).encode() + Path(__file__).read_bytes()
    folder = cache / f"cloud-init-{hashlib.sha256(recipe).hexdigest()[:16]}"
    with (cache / "cloud-init-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as work:
                _build(Path(work)).rename(folder)
    return Image(folder / "kernel", folder / "disk")


def seeded(image, folder, instance_id, user_data):
    """A copy of the image in which cloud-init finds this id and this user data."""
    disk = folder / "seeded"
    run_tool("cp", "--sparse=always", image.disk, disk)
    for name, content in {"meta-data": f"instance-id: {instance_id}\n".encode(), "user-data": user_data}.items():
        (folder / name).write_bytes(content)
        run_tool(
            "debugfs",
            "-w",
            "-f-",
            f"{disk}?offset={PARTITION_OFFSET}",
            input=f"cd {SEED}\nwrite {name} {name}\n",
            cwd=folder,
        )
    return Image(image.kernel, disk)


def _build(work):
    root, result = work / "root", work / "result"
    result.mkdir()
    # Unpacked and never configured, like the plain image, because of lvm2.
    run_tool(
        "mmdebstrap",
        "--variant=extract",
        f"--include={','.join(PACKAGES)}",
        plain._suite(),
        root,
        plain.debian_mirror(),
    )
    plain._add_kernel(root, work)
    next(root.glob("boot/vmlinuz-*")).rename(result / "kernel")
    plain._configure(root)
    _set_up_cloud_init(root)
    plain._write_disk(root, result / "disk")
    return result


def _set_up_cloud_init(root):
    """What the packages' install scripts would have done, and our settings."""
    (root / "etc/systemd/system/cloud-config.target").unlink()  # the plain image's stand-in would hide the real one
    (root / "etc/cloud/cloud.cfg.d/99_tests.cfg").write_text(CONFIG)
    (root / SEED).mkdir(parents=True)
    run_tool("chroot", root, "/bin/systemctl", "--root=/", "enable", *UNITS)
    # An emulated processor would spend most of the boot compiling.
    libraries = [f"/{path.relative_to(root)}" for path in root.glob("usr/lib/python3*")]
    run_tool("chroot", root, "/usr/bin/python3", "-m", "compileall", "-q", *libraries)
