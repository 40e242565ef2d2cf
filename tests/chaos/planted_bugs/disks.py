"""Bugs in imported disks and the sweeper."""

from nodemanager.fleet.disks import attach_detach, mounts, sweeper
from nodemanager.planning import headroom
from tests.chaos.planted_bugs.bug import Bug

BUGS = [
    Bug(
        "the sweeper ignores who owns a volume",
        sweeper._is_leak,
        right="not (is_ours or is_unclaimed) or",
        wrong="",
        finding="someone else's volume was deleted",
        seed=33,
    ),
    Bug(
        "the sweeper takes an import that has our tags",
        sweeper._is_leak,
        right="disk.spec.volume_id == volume.id",
        wrong="False",
        finding="an imported volume was deleted",
        seed=51,
    ),
    Bug(
        "a volume is detached without being unmounted",
        attach_detach._advance,
        right="AttachmentState.UNMOUNTING",
        wrong="AttachmentState.DETACHING",
        finding="detached while it was mounted",
        seed=34,
    ),
    Bug(
        "a size's disk goes to any role that keeps it warm",
        headroom.Headroom._disk_refusal,
        right="not known[name].spec.is_usable_by(needs.role)",
        wrong="False",
        finding="may not use|is not shared with its role",
        seed=9,
    ),
    Bug(
        "a request is ready before its disk is mounted",
        mounts.missing,
        right="(*node.shape.disks, *names)",
        wrong="node.shape.disks",
        finding="is running without its disk",
        seed=28,
    ),
    Bug(
        "a node keeps a volume that its requests are done with",
        attach_detach._is_wanted,
        right="return any(",
        wrong="return node.accepts_work or any(",
        finding="still has disk",
        seed=52,
    ),
]
