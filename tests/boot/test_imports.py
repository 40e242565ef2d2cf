"""Imported disks in a real guest. Boots are slow, so two long stories hold all the cases."""

from dataclasses import replace

from nodemanager.model.disks import Copy
from nodemanager.model.quantities import GIB, MIB
from tests.boot.guest import HOST_URL
from tests.boot.image import run_tool
from tests.boot.imports import (
    clone,
    mount,
    needs_recovery,
    read_file,
    tell,
    with_dirty_journal,
    with_files,
    with_partitions,
)
from tests.boot.launches import SECOND_WORKER, contents, disks_for, shape_with, user_data
from tests.docs.manual import read as read_page

pytestmark = SECOND_WORKER

SMALL = 64 * MIB


def has_let_go(report):
    return report["mounted"] == []


def test_imports_are_mounted_beside_scratch_and_outlive_the_node_unharmed(guest, listener):
    """A Slurm node has a copy from boot, and gets four volumes. At its reboot, its scratch volume is late."""
    shape = shape_with(2)
    copies = (Copy("copy", "snap-1", "/dev/sdg", 1, shape.volumes[0].profile),)
    shape = replace(shape, pool="cloud", copies=copies, disks=("copy", "reference"))
    (scratch,) = disks_for(guest, shape)
    copy = with_partitions(guest.new_disk(GIB, name="sdg"), None, {"index": "copied"})
    reference = with_dirty_journal(with_files(guest.new_import(SMALL), genome="ACGT"))
    results = with_files(guest.new_import(SMALL), old="earlier")
    blank = guest.new_import(scratch.path.stat().st_size)
    guest.plug(copy, scratch)
    guest.add_command(
        "slurmd", "echo $3 $(cat /disks/reference/genome /shared/home/ann) >/run/slurmd-saw; exec sleep 1d"
    )
    # The manual's recipe for shared homes, with a slow stand-in for the NFS client.
    (homes,) = read_page("docs/slurm.md").sections()["a-shared-home-directory"].blocks("sh")
    guest.put("/sbin/mount.nfs4", b'#!/bin/sh\nsleep 1; mount -t tmpfs "$1" "$2" && echo " home" >"$2/ann"\n')
    guest.run("chmod +x /sbin/mount.nfs4")
    listener.reply = "interval 1\n"
    assert guest.run_user_data(user_data(shape, node_url=HOST_URL, after_script=homes), "i-importing").ok
    guest.run("sync")
    old_scratch = clone(guest, scratch)
    untouched = [reference, blank, old_scratch]
    before = [disk.contents() for disk in untouched]
    lifelong = mount("copy", device="/dev/sdg"), mount("reference", reference, access="ro")
    wanted = *lifelong, mount("results", results, path="/srv/lab/results"), mount("blank", blank)

    report = tell(listener, *wanted)
    assert (report["mounted"], report["disk_errors"]) == (["copy"], {})

    guest.plug(results, *untouched)
    report = tell(listener, *wanted, mount("old", old_scratch), "join nm-1\n")
    assert (report["ok"], report["mounted"]) == (True, ["copy", "reference", "results"])
    assert report["scratch_bytes"] >= 2 * GIB
    assert report["disk_errors"] == {
        "blank": "it has no filesystem, and an imported disk is never formatted",
        "old": "it has no filesystem (only LVM2_member), and an imported disk is never formatted",
    }
    listener.reply = ""
    guest.wait_until("grep -qs 'nm-1 ACGT home' /run/slurmd-saw")
    assert "ID_FS_TYPE=hidden" in guest.run(f"udevadm info {guest.device_of(old_scratch)}").split()
    read = "cat /disks/copy/index /disks/reference/genome /srv/lab/results/old"
    assert guest.run(read) == "copiedACGTearlier"
    assert guest.run("grep -cE ' /(disks|srv)/.*nosuid,nodev' /proc/mounts") == "3"
    guest.run("mount -o remount,rw /disks/reference || true; ! touch /disks/reference/new")

    guest.run("echo kept >/scratch/kept; echo unsaved >/srv/lab/results/new")
    guest.shut_down()
    assert not needs_recovery(results)
    assert read_file(results, "new") == "unsaved\n"

    listener.reply = "interval 1\n"
    guest.start(*untouched, results, copy)
    guest.wait_until("grep -qsx sleep /proc/[0-9]*/comm")
    guest.plug(scratch)
    report = listener.next_report()
    assert (report["ok"], report["mounted"]) == (True, [])
    # It rejoins Slurm unasked, but not before its size's disks are back.
    assert guest.run("! systemctl -q is-active nodemanager-slurmd && cat /scratch/kept") == "kept"
    assert guest.run("ls /sys/block/dm-*/slaves") == guest.device_of(scratch).removeprefix("/dev/")
    assert tell(listener, *lifelong)["mounted"] == ["copy", "reference"]
    guest.wait_until("grep -qs 'nm-1 ACGT home' /run/slurmd-saw")

    tell(listener, "unmount copy\n", "unmount reference\n")
    listener.next_report(has_let_go)
    assert contents(guest, untouched) == before
    guest.run("umount /shared/home; rm /sbin/mount.nfs4")


def test_a_disk_is_listed_until_nothing_uses_it_and_what_cannot_be_mounted_says_why(guest, listener):
    """The node has no scratch. It gets two clones of an XFS volume, a raw one, one with two filesystems, and two
    that a reboot might take for its root."""
    first, raw = guest.new_import(320 * MIB), guest.new_import(SMALL)
    split = with_partitions(guest.new_import(SMALL), {}, {})
    twin, namesake = with_partitions(guest.new_import(SMALL), {}), with_files(guest.new_import(SMALL))
    root = guest.run("findmnt -no SOURCE /")
    guest.run(f"e2label {root} 'cloud root'")
    run_tool("e2label", namesake.path, "cloud root")
    root_id = guest.run(f"blkid -po value -s PART_ENTRY_UUID {root}")
    run_tool("sfdisk", "--disk-id", twin.path, f"0x{root_id.partition('-')[0]}")
    guest.plug(first, raw, split, twin, namesake)
    # Cut off with its log dirty.
    guest.run(f"""
        disk={guest.device_of(first)}; mkfs.xfs -qK $disk; mkdir -p /mnt /srv/full; touch /srv/full/file
        mount $disk /mnt; echo shared >/mnt/file; umount /mnt; mount $disk /mnt; touch /mnt/late; sync /mnt/late""")
    second = clone(guest, first)
    guest.run(f"umount /mnt; ln -sfn /scratch /srv/link; echo raw >{guest.device_of(raw)}")
    guest.plug(second)
    untouched = [second, raw, split, twin, namesake]
    before = contents(guest, untouched)
    listener.reply = "interval 1\n"
    guest.run_user_data(user_data(shape_with(0), node_url=HOST_URL), "i-letting-go")
    guest.run(f"ln -s {guest.device_of(split)} /dev/sdy")
    refused = {
        "/srv/full": "not empty",
        "/scratch/requests/job/x": "overlaps scratch",
        "/srv/link/x": "through a link",
        "/disks/first/x": "overlaps the disk first",
        "/srv/../scratch": "no plain absolute path",
        "/srv/$(reboot)": "no plain absolute path",
        "/srv/a b": "does not understand",
    }

    report = tell(
        listener,
        "make job\n",
        mount("first", first),
        *(mount(f"bad{number}", second, path=path, access="ro") for number, path in enumerate(refused)),
        mount("second", second, access="ro"),
        mount("again", first, access="ro"),
        mount("raw", raw, mode="block", access="ro"),
        mount("writable", raw, mode="block"),
        mount("split", split),
        mount("twin", twin),
        mount("namesake", namesake, mode="block", access="ro"),
        mount("absent", guest.new_import(SMALL), device="/dev/sdy"),
    )

    listener.reply = ""
    assert (report["ok"], report["mounted"]) == (True, ["first", "raw", "second"])
    causes = {f"bad{number}": cause for number, cause in enumerate(refused.values())}
    causes |= {"again": "already in use", "writable": "already in use", "split": "2 of its partitions"}
    causes |= {"twin": f"PARTUUID={root_id} with the node's root", "namesake": "LABEL=cloud"}
    assert report["disk_errors"].keys() == causes.keys()
    assert all(cause in report["disk_errors"][name] for name, cause in causes.items()), report["disk_errors"]
    assert guest.run("cat /disks/{first,second}/file; head -c 3 /disks/raw").split() == ["shared", "shared", "raw"]
    guest.run("! echo spoilt >/disks/raw")

    # One is a process's directory, one is open, and one is bound into a request's directory that is to go.
    guest.run("""
        mkdir /scratch/requests/job/data; mount --bind /disks/first /scratch/requests/job/data
        echo written >/disks/first/new; touch /scratch/requests/job/junk
        cd /disks/second; exec 3</disks/raw; sleep 1d & echo $! >/run/job""")
    leave = "unmount first\n", "unmount second\n", "unmount raw\n"
    report = tell(listener, *leave, "remove job\n")
    assert (report["mounted"], report["disk_errors"]) == (["first", "raw", "second"], {})
    guest.wait_until("[[ ! -e /scratch/requests/job/junk ]]")
    guest.run("[[ -b /disks/raw && -e /disks/second/file ]]; kill $(</run/job); umount /scratch/requests/job/data")
    listener.next_report(has_let_go)
    guest.run("[[ ! -e /disks/first && ! -L /disks/raw ]]")
    assert contents(guest, untouched) == before

    report = tell(listener, mount("first", first, access="ro"), mount("raw", raw, mode="block"))
    assert report["mounted"] == ["first", "raw"]
    assert guest.run("echo changed >/disks/raw; cat /disks/first/{file,new}") == "shared\nwritten"
    tell(listener, *leave)
    listener.next_report(has_let_go)  # not at once, if udev has opened a disk for a look
    assert raw.contents()[0].startswith(b"changed")
