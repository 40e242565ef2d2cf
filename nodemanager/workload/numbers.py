"""Rewrites numbers as spreadsheets show them (`1.234,5`, `1 234`, `1E+05`, `1:30:00`) in plain form."""

import re
from collections.abc import Collection
from decimal import Decimal

_AMOUNT = re.compile(r"\+?([0-9.,](?:[0-9.,]|[ '\u2019](?=[0-9]{3}))*)([eE][-+]?[0-9]{1,2})?( *[A-Za-z]*)")
_EITHER_WAY = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_CLOCK = re.compile(r"(?:([0-9]{1,5})-)?([0-9]{1,6}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)")
_WRITTEN_WITH = {
    mark: re.compile(rf"([0-9]*|[1-9][0-9]{{0,2}}(?:[{group} '\u2019][0-9]{{3}})+)(?:[{mark}]([0-9]+))?")
    for mark, group in (".,", ",.")
}


def decimal_mark(cells: Collection[str], delimiter: str) -> str | None:
    """What a file's own numbers show its decimal mark to be, if they agree. `1,234` alone shows nothing."""
    digits = [match[1] for cell in cells if ("," in cell or "." in cell) and (match := _AMOUNT.fullmatch(cell))]
    shown = {mark for number in digits if not _EITHER_WAY.fullmatch(number) for mark in _possible_marks(number)}
    # Spreadsheets part cells with semicolons where the comma is taken for decimals.
    if not shown and delimiter == ";" and any("," in number for number in digits):
        return ","
    return shown.pop() if len(shown) == 1 else None


def plain_number(cell: str, mark: str | None) -> str:
    """What is ambiguous, or no number, comes back as it was, for the field's reader to refuse."""
    if cell.isdigit() or (mark == "." and cell.replace(".", "", 1).isdigit()):
        return cell
    if (seconds := clock_seconds(cell)) is not None:
        return f"{seconds:f}s"
    if not (match := _AMOUNT.fullmatch(cell)):
        return cell
    digits, exponent, unit = match.groups("")
    marks = [mark] if _EITHER_WAY.fullmatch(digits) else _possible_marks(digits)
    if not marks or marks[0] is None or not (parts := _WRITTEN_WITH[marks[0]].fullmatch(digits)):
        return cell
    whole = re.sub("[^0-9]", "", parts[1])
    number = f"{whole}.{parts[2]}" if parts[2] else whole
    return (f"{Decimal(number + exponent):f}" if exponent else number) + unit


def clock_seconds(text: str) -> float | None:
    """Read `[days-]hours:minutes:seconds`."""
    if not (match := _CLOCK.fullmatch(text)):
        return None
    days, hours, minutes, seconds = map(float, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _possible_marks(digits: str) -> list[str]:
    return [mark for mark, pattern in _WRITTEN_WITH.items() if pattern.fullmatch(digits)]
