"""How much of a node's raw disk LVM and the filesystem keep for themselves."""

from fractions import Fraction
from math import ceil, floor

from nodemanager.model.quantities import MIB

# Per filesystem: a share of the free bytes, and a fixed part for the log and LVM's rounding.
ALLOWANCES = {
    "xfs": (Fraction(5, 1000), 512 * MIB),
    "ext4": (Fraction(10, 1000), 512 * MIB),
}


def raw_bytes_needed(free_bytes: int, filesystem: str) -> int:
    share, fixed = ALLOWANCES[filesystem]
    return ceil(free_bytes * (1 + share)) + fixed if free_bytes else 0


def free_bytes_from(raw_bytes: int, filesystem: str) -> int:
    """The most that can be promised from these disks."""
    share, fixed = ALLOWANCES[filesystem]
    return max(floor((raw_bytes - fixed) / (1 + share)), 0)
