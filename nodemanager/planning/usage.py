"""What nodes count against the caps."""

from dataclasses import dataclass

from nodemanager.model.quantities import format_bytes, format_price
from nodemanager.model.settings import Caps
from nodemanager.model.sizes import Shape

_NANO = 10**9


@dataclass(frozen=True, slots=True)
class Usage:
    nodes: int = 0
    cores: int = 0
    ram_bytes: int = 0
    scratch_bytes: int = 0
    nanodollars: int = 0  # an hour; whole numbers, so that a total kept for months doesn't drift

    @property
    def price(self) -> float:
        return self.nanodollars / _NANO

    def plus(self, shape: Shape, count: int = 1) -> "Usage":
        return Usage(
            self.nodes + count,
            self.cores + count * shape.cores,
            self.ram_bytes + count * shape.ram_bytes,
            self.scratch_bytes + count * shape.scratch_bytes,
            self.nanodollars + count * round(shape.price * _NANO),
        )


def cap_passed(usage: Usage, caps: Caps) -> str | None:
    """The first cap that this usage is above, as the config names it."""
    if usage.nodes > caps.nodes:
        return f"max_nodes = {caps.nodes}"
    if caps.cores is not None and usage.cores > caps.cores:
        return f"max_total_cores = {caps.cores}"
    if caps.ram_bytes is not None and usage.ram_bytes > caps.ram_bytes:
        return f"max_total_ram = {format_bytes(caps.ram_bytes)}"
    if caps.scratch_bytes is not None and usage.scratch_bytes > caps.scratch_bytes:
        return f"max_total_scratch = {format_bytes(caps.scratch_bytes)}"
    if caps.price is not None and usage.nanodollars > round(caps.price * _NANO):
        return f"max_total_price = {format_price(caps.price)}"
    return None
