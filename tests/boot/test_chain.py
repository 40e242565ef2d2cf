"""The whole chain: a request, the daemon, libcloud, the embedded cloud, and cloud-init in a real guest."""

import gzip
import random

import pytest

from nodemanager.model.quantities import GIB
from tests.boot.cloud_init_image import cached_cloud_init_image, seeded
from tests.boot.guest import HOST_URL, PATIENCE_SECONDS, Guest
from tests.boot.image import what_is_missing
from tests.boot.launches import GB
from tests.support.daemon_process import DaemonProcess
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.boot, pytest.mark.xdist_group("chain"), pytest.mark.timeout(1500)]

PROMISED_BYTES = 200 * GIB
CONFIG = """
[Scratch]
bind = /tmp, /var/lib/docker
reserve = 1G
before_script = before.sh
after_script = after.sh

# 75 GB of instance storage, so a volume makes up the rest. The guest has less memory than the real type.
[Size m5d.large]
ram = 512M
scratch = 200
price = 0.11
"""
# Each notes what is mounted when it runs. The padding makes the user data too large to go uncompressed.
HOOK = 'echo "{name} $(findmnt -no FSTYPE --mountpoint "$NODEMANAGER_MOUNT_POINT" || echo none)" >>/var/log/hooks\n'
BEFORE_SCRIPT = HOOK.format(name="before") + f"# {random.Random(0).randbytes(3000).hex()}\n"
AFTER_SCRIPT = HOOK.format(name="after")
HOOKS_OF_ONE_BOOT = ["before none", "after xfs"]


@pytest.fixture
def cloud_init_image():
    if reason := what_is_missing():
        pytest.skip(reason)
    return cached_cloud_init_image()


@pytest.fixture
def daemon(cloud_init_image, cloud, tmp_path):
    (tmp_path / "before.sh").write_text(BEFORE_SCRIPT)
    (tmp_path / "after.sh").write_text(AFTER_SCRIPT)
    with DaemonProcess(tmp_path, cloud, sizes=CONFIG, daemon="idle_timeout = 1h", node_url=HOST_URL) as process:
        yield process.start()


@pytest.fixture
def boot(cloud_init_image, cloud, daemon, tmp_path):
    """Does EC2's part: starts a guest with a launch's disks and user data."""
    guests = []

    def start(launch):
        (instance_id,) = launch.instance_ids
        guest = Guest(seeded(cloud_init_image, tmp_path, instance_id, launch.user_data), tmp_path, daemon.port)
        guests.append(guest)
        guest.start(*disks_of(launch, cloud, guest))
        return guest

    yield start
    for guest in guests:
        guest.stop()
        print(guest.console())  # pytest shows it if the test has failed


def disks_of(launch, cloud, guest):
    ec2 = cloud.client()
    (kind,) = ec2.describe_instance_types(InstanceTypes=[launch.parameters["InstanceType"]])["InstanceTypes"]
    (image,) = ec2.describe_images(ImageIds=[launch.parameters["ImageId"]])["Images"]
    (storage,) = kind["InstanceStorageInfo"]["Disks"]
    volumes = [each for each in launch.mappings if "Ebs" in each and each["DeviceName"] != image["RootDeviceName"]]
    return [
        *(guest.new_disk(each["Ebs"]["VolumeSize"] * GIB) for each in volumes),
        *(guest.new_disk(storage["SizeInGB"] * GB, "storage") for _ in range(storage["Count"])),
    ]


def until_ready(daemon, request_id):
    def ready():
        request = daemon.get(f"/v1/requests/{request_id}")
        assert request["state"] in ("placed", "ready"), request["reason"]
        return request["state"] == "ready" and request

    return wait_for(ready, f"{request_id} to be ready", PATIENCE_SECONDS)


def until_free(daemon, node, enough):
    wait_for(lambda: enough(daemon.get(f"/v1/nodes/{node}")["free_bytes"]), "a check-in", PATIENCE_SECONDS)


def reboot_cleanly(guest):
    with pytest.raises(AssertionError, match="Restarting system"):  # QEMU exits there, and the console is quoted
        guest.run("systemctl reboot; sleep infinity")
    guest.stop()
    guest.start(*guest.disks)


def assert_booted_cleanly(guest):
    assert guest.run("timeout 200 systemctl is-system-running --wait || systemctl --failed") == "running"
    assert "ordering cycle" not in guest.run("journalctl --boot _PID=1; dmesg")
    assert "DataSourceNoCloud" in guest.run("cat /run/cloud-init/result.json")
    for directory in ("/tmp", "/var/lib/docker"):
        assert guest.run(f"stat -c %d {directory}") == guest.run("stat -c %d /scratch")


def test_a_request_gets_real_scratch_that_outlives_a_reboot_and_is_cleared_on_release(daemon, cloud, boot):
    daemon.submit("align", scratch=PROMISED_BYTES // GIB)
    (launch,) = wait_for(lambda: cloud.launches, "a launch")
    assert gzip.decompress(launch.user_data).startswith(b"#!")
    daemon.until_state("align", "placed")

    guest = boot(launch)
    request = until_ready(daemon, "align")

    node, path = request["node"], request["scratch_path"]
    assert int(guest.run(f"df -B1 --output=avail {path} | tail -1")) >= PROMISED_BYTES
    assert int(guest.run("lsblk -snro TYPE $(findmnt -no SOURCE /scratch) | grep -c disk")) == len(guest.disks) == 2
    assert guest.run("cat /var/log/hooks").splitlines() == HOOKS_OF_ONE_BOOT
    assert_booted_cleanly(guest)

    guest.run(f"setpriv --reuid job sh -c 'echo aligned >{path}/result'; echo layer >/var/lib/docker/image")
    reboot_cleanly(guest)

    assert_booted_cleanly(guest)
    assert guest.run(f"cat {path}/result /var/lib/docker/image").split() == ["aligned", "layer"]
    # Only a check-in from this boot can tell the daemon of this file.
    guest.run(f"fallocate -l 10G {path}/large")
    until_free(daemon, node, lambda free: free < PROMISED_BYTES)
    assert guest.run("cat /var/log/hooks").splitlines() == HOOKS_OF_ONE_BOOT * 2
    assert daemon.get("/v1/requests/align") == request

    daemon.release("align")

    guest.wait_until(f"[[ ! -e {path} ]]")
    until_free(daemon, node, lambda free: free >= PROMISED_BYTES)
    assert daemon.get(f"/v1/nodes/{node}")["state"] == "ready"
    assert cloud.launches == [launch]
    assert "Traceback" not in daemon.log
