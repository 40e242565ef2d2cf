"""Parts of the API's documents, put into words."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from nodemanager.model.quantities import GB, format_bytes

Document = Mapping[str, Any]


def amount(number_of_bytes: int) -> str | None:
    return format_bytes(number_of_bytes) if number_of_bytes else None


def instance_storage(shape: Document) -> str | None:
    """In decimal GB, as AWS lists it."""
    total = shape["instance_storage_bytes"]
    return f"{total / GB:,.0f} GB" if total else None


def volumes(sizes_and_types: Iterable[tuple[int, str]]) -> str | None:
    counts = Counter(f"{size_gib:,} GiB {volume_type}" for size_gib, volume_type in sizes_and_types)
    return " + ".join(kind if count == 1 else f"{count} x {kind}" for kind, count in counts.items()) or None


def by_state(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count) or "none"
