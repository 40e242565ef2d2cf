"""What the cloud has said that its instance types cost."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Quote:
    price: float
    fallback: str | None = None  # where it comes from, if it may not be today's price


@dataclass(frozen=True, slots=True)
class Quotes:
    """By instance type."""

    on_demand: Mapping[str, Quote] = field(default_factory=dict)
    spot: Mapping[str, Quote] = field(default_factory=dict)
    problems: tuple[str, ...] = ()  # why some are old or missing
