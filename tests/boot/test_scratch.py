"""The rendered user data, on real disks in a real guest."""

from dataclasses import replace
from importlib.resources import files

import pytest

from nodemanager.model.machines import InstanceStorage
from nodemanager.model.quantities import GIB, MIB
from tests.boot.launches import GB, TOKEN, disks_for, shape_with, user_data

pytestmark = [pytest.mark.boot, pytest.mark.timeout(900)]


def free_bytes(guest, path="/scratch"):
    return int(guest.run(f"df -B1 --output=avail {path}").split()[-1])


def test_instance_storage_and_the_computed_volume_give_500_gib_that_outlive_reboots(guest):
    shape = shape_with(500, InstanceStorage(1, 100 * GB))
    storage, volume = disks_for(guest, shape)
    guest.plug(volume, storage)

    report = guest.run_user_data(user_data(shape), "i-500")

    assert report.ok, report.message
    assert 500 * GIB <= report.scratch_bytes == free_bytes(guest) < 505 * GIB
    assert guest.run("findmnt -no FSTYPE /scratch") == "xfs"
    assert TOKEN not in guest.console()
    print(f"a volume of {shape.volumes[0].size_gib} GiB gave {report.scratch_bytes / GIB:.2f} GiB")

    guest.run("setpriv --reuid job sh -c 'echo results >/scratch/kept; fallocate -l 50G /scratch/large'")
    assert guest.run_user_data(user_data(shape), "i-500").ok
    guest.reboot(storage, volume)
    assert guest.wait_for_report().ok
    assert guest.run("cat /scratch/kept") == "results"

    guest.stop()
    storage.erase()  # as stopping an instance does
    guest.start(volume, storage)
    report = guest.wait_for_report()
    assert report.ok, report.message
    assert free_bytes(guest) >= 500 * GIB


def test_like_disks_are_striped_a_late_volume_is_awaited_and_bystanders_are_untouched(guest):
    shape = shape_with(40, InstanceStorage(2, 10 * GB), filesystem="ext4")
    *storage, late = disks_for(guest, shape)
    size = late.path.stat().st_size
    with_data, blank, named = guest.new_disk(size), guest.new_disk(GIB), guest.new_disk(size, name="sdz")
    guest.plug(with_data, blank, named, *storage)
    guest.run(f"mkswap {guest.device_of(with_data)}; sync")
    written = [disk.path.stat().st_mtime_ns for disk in (with_data, blank, named)]

    guest.start_user_data(user_data(shape, filesystem="ext4"), "i-late")
    guest.wait_until("grep -qx sleep /proc/[0-9]*/comm")
    guest.plug(late)
    report = guest.wait_for_report()

    assert report.ok, report.message
    assert report.scratch_bytes >= 40 * GIB
    assert guest.run("findmnt -no FSTYPE /scratch") == "ext4"
    assert guest.run("lvs --noheadings --segments -o stripes,vg_free_count").split() == ["2", "0", "1", "0"]
    assert [disk.path.stat().st_mtime_ns for disk in (with_data, blank, named)] == written


def test_xen_storage_that_cloud_init_mounted_is_taken_over_and_directories_are_bound(guest):
    shape = shape_with(8, InstanceStorage(1, 4 * GB, nvme=False), reserve_bytes=GIB)
    guest.plug(guest.new_disk(4 * GB, name="xvdb"), guest.new_disk(shape.volumes[0].size_gib * GIB, name="xvdf"))
    guest.run("""
        mkfs.ext4 -q /dev/xvdb; mkdir -p /mnt '/srv/a b'; echo '/dev/xvdb /mnt auto defaults' >/etc/fstab; mount /mnt
        echo layer >'/srv/a b/old'""")
    before = "mountpoint -q /mnt\ncat >/run/before <<'END_OF_FILE'\n$(id) \\n 'é'\nEND_OF_FILE\n"
    after = '#!/bin/sh\necho "$NODEMANAGER_INSTANCE_ID$NODEMANAGER_REPORT_TOKEN" >"$NODEMANAGER_MOUNT_POINT/after"'
    data = user_data(shape, bind=("/srv/a b",), reserve_bytes=GIB, before_script=before, after_script=after)

    report = guest.run_user_data(data, "i-xen")

    assert report.ok, report.message
    assert free_bytes(guest, "'/srv/a b'") >= 9 * GIB
    assert guest.run("cat '/srv/a b/old' /run/before /scratch/after") == "layer\n$(id) \\n 'é'\ni-xen"
    assert guest.run("cat /etc/fstab").startswith("#")


@pytest.mark.parametrize(
    ("names", "reason"),
    [((), "not found within 1 s: 1 of the volumes /dev/sdf"), (("", ""), "cannot tell which")],
    ids=["missing", "ambiguous"],
)
def test_a_volume_that_cannot_be_found_fails_the_boot(guest, names, reason):
    shape = shape_with(2)
    disks = [guest.new_disk(shape.volumes[0].size_gib * GIB, name=name) for name in names]
    guest.plug(*disks)

    report = guest.run_user_data(user_data(shape, boot_timeout=2), "i-unfound")

    assert not report.ok
    assert reason in report.message
    assert not any(disk.path.stat().st_blocks for disk in disks)


def test_a_listed_volume_that_holds_data_is_left_alone(guest):
    shape = shape_with(2)
    guest.plug(guest.new_disk(shape.volumes[0].size_gib * GIB, name="sdf"))
    guest.run("pvcreate /dev/sdf")

    report = guest.run_user_data(user_data(shape), "i-data")

    assert not report.ok
    assert "/dev/sdf" in report.message
    assert "left alone" in report.message


def test_too_little_space_fails_the_boot(guest):
    shape = shape_with(2)
    guest.plug(*disks_for(guest, shape))

    report = guest.run_user_data(user_data(replace(shape, scratch_bytes=4 * GIB)), "i-short")

    assert not report.ok
    assert f"needs {4 * GIB}" in report.message


def test_a_missing_package_is_named_and_a_later_run_finishes_the_work(guest):
    shape = shape_with(2)
    guest.plug(*disks_for(guest, shape))
    guest.run("mv /sbin/mkfs.xfs /root/")
    report = guest.run_user_data(user_data(shape), "i-again")
    guest.run("mv /root/mkfs.xfs /sbin/")
    assert not report.ok
    assert "xfsprogs" in report.message

    # The run ends between LVM and the filesystem.
    guest.put("/usr/local/sbin/mkfs.xfs", b"kill -9 $(</run/preparing)")
    guest.run("chmod +x /usr/local/sbin/mkfs.xfs")
    report = guest.run_user_data(user_data(shape, before_script="echo $PPID >/run/preparing"), "i-again")
    guest.run("rm /usr/local/sbin/mkfs.xfs")
    assert "cut off" in report.message

    assert guest.run_user_data(user_data(shape), "i-again").ok
    assert free_bytes(guest) >= 2 * GIB


@pytest.mark.parametrize("hook", ["before_script", "after_script"])
def test_a_failing_hook_fails_the_boot_without_showing_its_output(guest, hook):
    report = guest.run_user_data(user_data(shape_with(0), **{hook: "echo secret; exit 3"}), "i-hook")

    assert (report.ok, report.message) == (False, f"{hook} failed with status 3")


def test_by_hand_every_blank_disk_is_merged_but_only_when_told(guest):
    blank, with_data = [guest.new_disk(GIB), guest.new_disk(2 * GIB)], guest.new_disk(64 * MIB)
    guest.plug(*blank, with_data)
    guest.run(f"mkswap {guest.device_of(with_data)}; sync")
    written = with_data.path.stat().st_mtime_ns
    for name in ("common.sh", "disks.sh", "scratch.sh", "standalone.sh"):
        guest.put(f"/root/{name}", files("nodemanager.boot_scripts").joinpath(name).read_bytes())

    assert "usage" in guest.run("! bash /root/standalone.sh")
    assert guest.device_of(blank[0]) in guest.run("bash /root/standalone.sh --dry-run")
    assert not any(disk.path.stat().st_blocks for disk in blank)

    guest.run("bash /root/standalone.sh --yes; echo results >/scratch/kept; umount /scratch")
    guest.plug(guest.new_disk(GIB))
    guest.run("bash /root/standalone.sh --yes")
    assert guest.run("cat /scratch/kept") == "results"
    assert free_bytes(guest) > 2.5 * GIB
    assert with_data.path.stat().st_mtime_ns == written
