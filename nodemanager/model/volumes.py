"""Classes of network volume, their limits and their prices."""

from dataclasses import dataclass

from nodemanager.model.quantities import HOURS_PER_MONTH


@dataclass(frozen=True, slots=True)
class VolumeType:
    """EBS's limits, and its monthly prices in us-east-1. A range is None where the value can't be chosen."""

    min_gib: int
    max_gib: int
    price_per_gib: float
    iops: tuple[int, int] | None = None
    max_iops_per_gib: int = 0
    free_iops: int = 0
    price_per_iops: float = 0.0
    throughput: tuple[int, int] | None = None  # MiB/s
    free_throughput: int = 0
    price_per_throughput: float = 0.0


VOLUME_TYPES = {
    "gp2": VolumeType(1, 16_384, 0.10),
    "gp3": VolumeType(
        1,
        65_536,
        0.08,
        iops=(3_000, 80_000),
        max_iops_per_gib=500,
        free_iops=3_000,
        price_per_iops=0.005,
        throughput=(125, 2_000),
        free_throughput=125,
        price_per_throughput=0.04,
    ),
    "io2": VolumeType(4, 65_536, 0.125, iops=(100, 256_000), max_iops_per_gib=1_000, price_per_iops=0.065),
    "st1": VolumeType(125, 16_384, 0.045),
    "sc1": VolumeType(125, 16_384, 0.015),
}


@dataclass(frozen=True, slots=True)
class Profile:
    """A class of volume, as an administrator describes it."""

    name: str = "default"
    volume_type: str = "gp2"
    iops: int | None = None
    throughput: int | None = None  # MiB/s
    encrypted: bool = True
    kms_key_id: str | None = None
    price_per_gib_month: float | None = None  # None: the volume type's

    @property
    def limits(self) -> VolumeType:
        return VOLUME_TYPES[self.volume_type]

    @property
    def min_gib(self) -> int:
        """IOPS beyond the free ones need a volume large enough to carry them."""
        if self.iops is None or self.iops <= self.limits.free_iops:
            return self.limits.min_gib
        return max(self.limits.min_gib, -(-self.iops // self.limits.max_iops_per_gib))

    def hourly_price(self, size_gib: int) -> float:
        """The price of one volume."""
        limits = self.limits
        per_gib = limits.price_per_gib if self.price_per_gib_month is None else self.price_per_gib_month
        iops = max((self.iops or 0) - limits.free_iops, 0) * limits.price_per_iops
        throughput = max((self.throughput or 0) - limits.free_throughput, 0) * limits.price_per_throughput
        return (size_gib * per_gib + iops + throughput) / HOURS_PER_MONTH


@dataclass(frozen=True, slots=True)
class Volume:
    """A scratch volume, made with its node and deleted with it."""

    device: str
    size_gib: int
    profile: Profile
