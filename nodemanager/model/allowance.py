"""How much of a node's raw disk LVM and the filesystem keep for themselves."""

from fractions import Fraction

from nodemanager.model.quantities import MIB

# Per filesystem: a share of the free bytes, and a fixed part for the smallest log, the kernel's reserve and LVM's
# rounding. They hold for the mkfs options in scripts/boot/scratch.sh; docs/performance.md has the measurements.
ALLOWANCES = {
    "xfs": (Fraction(135, 100_000), 160 * MIB),
    "ext4": (Fraction(450, 100_000), 160 * MIB),
}


def raw_bytes_needed(free_bytes: int, filesystem: str) -> int:
    share, fixed = ALLOWANCES[filesystem]
    # In whole numbers: a plan asks this thousands of times, and arithmetic on fractions is slow.
    return free_bytes - (-free_bytes * share.numerator // share.denominator) + fixed if free_bytes else 0


def free_bytes_from(raw_bytes: int, filesystem: str) -> int:
    """The most that can be promised from these disks."""
    share, fixed = ALLOWANCES[filesystem]
    return max((raw_bytes - fixed) * share.denominator // (share.denominator + share.numerator), 0)
