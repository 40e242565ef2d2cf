"""Bytes, times and prices: how people write them, and how they are shown."""

import math
import re
from datetime import UTC, datetime
from fractions import Fraction
from functools import lru_cache

MIB = 2**20
GIB = 2**30
TIB = 2**40
GB = 10**9
HOURS_PER_MONTH = 730

MAX_BYTES = 2**60
MAX_SECONDS = 3650 * 86400
# Slurm and older node managers count MB, so a large bare number is far more likely a mistake than GiB.
BARE_LIMIT = 10_000

_NUMBER = r"(?:[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})"
_BYTE_UNITS = {"b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgtp", start=1)
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_TIME_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_TIME_WORDS = {"d": "d|days?", "h": "h|hrs?|hours?", "m": "m|mins?|minutes?", "s": "s|secs?|seconds?"}

BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class QuantityError(ValueError):
    """Text that is not the quantity asked for. The message says how to write one."""

    def __init__(self, cause: str, suggestion: str) -> None:
        super().__init__(cause, suggestion)
        self.cause = cause
        self.suggestion = suggestion

    def __str__(self) -> str:
        return f"{self.cause}; {self.suggestion}"


@lru_cache(maxsize=4096)  # a trace repeats a few amounts thousands of times
def parse_bytes(text: str) -> int:
    """Read `500` (GiB), `1.5T` or `100 GB`, rounding up to a whole byte."""
    match = re.fullmatch(rf"({_NUMBER})\s*([a-z]*)", text.strip().lower())
    if not match or (match[2] and match[2] not in _BYTE_UNITS):
        raise _unreadable(text, "an amount of bytes", "500 (GiB), 1.5T or 100 GB")
    number, unit = int(match[1]) if match[1].isdigit() else Fraction(match[1]), match[2]
    if not unit and number >= BARE_LIMIT:
        raise QuantityError(f"{match[1]} needs a unit, as a bare number is GiB", f"write {match[1]}M or {match[1]}G")
    amount = math.ceil(number * _BYTE_UNITS.get(unit, GIB))
    if amount > MAX_BYTES:
        raise QuantityError(f"{_quoted(text)} is too large", f"the most is {format_bytes(MAX_BYTES)}")
    return amount


@lru_cache(maxsize=4096)
def parse_seconds(text: str) -> float:
    """Read `90` (seconds), `10m`, `1h30m` or `2 hours`."""
    written = text.strip().lower()
    if re.fullmatch(_NUMBER, written):
        written += "s"
    match = re.fullmatch("".join(rf"(?:({_NUMBER})\s*(?:{words})\s*)?" for words in _TIME_WORDS.values()), written)
    if not written or not match:
        raise _unreadable(text, "a length of time", "90s, 10m, 1h30m or 1d")
    seconds = sum(float(part or 0) * unit for part, unit in zip(match.groups(), _TIME_UNITS.values(), strict=True))
    if seconds > MAX_SECONDS:
        raise QuantityError(f"{_quoted(text)} is too long", f"the most is {format_seconds(MAX_SECONDS)}")
    return seconds


def parse_price(text: str) -> float:
    """Read dollars, with or without a `$`."""
    match = re.fullmatch(rf"\$\s*({_NUMBER})|({_NUMBER})\s*\$?", text.strip())
    if not match:
        raise _unreadable(text, "a price in dollars", "0.25 or $0.25")
    return float(match[1] or match[2])


def format_bytes(amount: int) -> str:
    for unit, name in ((2**50, "PiB"), (TIB, "TiB"), (GIB, "GiB"), (MIB, "MiB")):
        if amount >= unit:
            return f"{amount / unit:.2f}".rstrip("0").rstrip(".") + f" {name}"
    return f"{amount} B" if amount else "0 GiB"


def format_seconds(seconds: float) -> str:
    if seconds < 1:
        return f"{round(seconds, 2):g}s"
    left, parts = round(seconds), []
    for name, unit in _TIME_UNITS.items():
        count, left = divmod(left, unit)
        if count:
            parts.append(f"{count}{name}")
    return "".join(parts)


def format_price(dollars_per_hour: float) -> str:
    return f"${dollars_per_hour:,.3f}/h"


def format_time(epoch_seconds: float) -> str:
    """RFC 3339, in UTC."""
    return datetime.fromtimestamp(epoch_seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _unreadable(text: str, kind: str, examples: str) -> QuantityError:
    if re.search(r"[0-9],[0-9]", text):
        return QuantityError(f"the comma in {_quoted(text)} is ambiguous", "use a point for decimals and no separators")
    if text.strip().startswith("-"):
        return QuantityError(f"{_quoted(text)} is negative", f"write it like {examples}")
    return QuantityError(f"{_quoted(text)} is not {kind}", f"write it like {examples}")


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")
