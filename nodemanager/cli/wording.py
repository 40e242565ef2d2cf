"""Parts of the API's documents, put into words."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

from nodemanager.cli.output import Json
from nodemanager.model.quantities import GB, counted, format_bytes, format_price

_WORDS: Mapping[str, Callable[[Any], str]] = {
    "nodes": lambda count: counted(count, "node"),
    "cores": lambda count: counted(count, "core"),
    "ram_bytes": lambda amount: f"{format_bytes(amount)} RAM",
    "scratch_bytes": lambda amount: f"{format_bytes(amount)} scratch",
    "price": format_price,
}


def amount(number_of_bytes: int) -> str | None:
    return format_bytes(number_of_bytes) if number_of_bytes else None


def measured(request: Json, field: str) -> str | None:
    """Describe one of a request's measurements, unless it is not known. Zero is a measurement."""
    return None if request.get(field) is None else format_bytes(request[field])


def peak_use(request: Json) -> str | None:
    peaks = {"scratch": measured(request, "scratch_peak_bytes"), "memory": measured(request, "ram_peak_bytes")}
    return " and ".join(f"{peak} of {what}" for what, peak in peaks.items() if peak) or None


def use_so_far(request: Json) -> str | None:
    now, peak = measured(request, "scratch_used_bytes"), peak_use(request)
    return "; ".join(filter(None, (now and f"{now} of scratch now", peak and f"at its peak, {peak}"))) or None


def growth(request: Json) -> str | None:
    """Say what a request's scratch is growing to, and what holds it back."""
    wanted, obstacle = request.get("wanted_scratch_bytes"), request.get("growth_reason")
    if not wanted:
        return obstacle
    return f"It needs {format_bytes(wanted)}. {obstacle}" if obstacle else f"It is growing to {format_bytes(wanted)}."


def instance_storage(shape: Json) -> str | None:
    """Describe instance storage in decimal GB, as AWS lists it."""
    total = shape["instance_storage_bytes"]
    return f"{total / GB:,.0f} GB" if total else None


def volumes(sizes_and_types: Iterable[tuple[int, str]]) -> str | None:
    counts = Counter(f"{size_gib:,} GiB {volume_type}" for size_gib, volume_type in sizes_and_types)
    return " + ".join(kind if count == 1 else f"{count} x {kind}" for kind, count in counts.items()) or None


def files_and_bytes(files: int, size_bytes: int) -> str:
    return f"{counted(files, 'file')}, {format_bytes(size_bytes)}"


def typed(verb: str, *ids: str) -> str:
    """Return a command on these ids, as a user would type it in a shell."""
    return shlex.join(["nodemanager", verb, *["--"] * any(each.startswith("-") for each in ids), *ids])


def epoch(time: str) -> float:
    """Return one of a document's times in seconds since 1970."""
    return datetime.fromisoformat(time).timestamp()


def by_state(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count) or "none"


def in_words(amounts: Json) -> str | None:
    """Describe amounts of resources. Zero is shown, as a limit of zero is a limit."""
    return ", ".join(words(amounts[key]) for key, words in _WORDS.items() if amounts.get(key) is not None) or None
