"""Reads one JSON object to a line."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache
from itertools import filterfalse

from nodemanager.workload.columns import folded, misspellings
from nodemanager.workload.lines import Lines
from nodemanager.workload.source import Source


def is_json(lines: Lines) -> bool:
    first = next((text for line in lines if (text := line.strip())), "")
    return first.startswith(("{", "[{")) or first in ("[", "[]")


def has_json_objects(lines: Lines) -> bool:
    """Whether any line is an object. Under a comment or a title, a file of those is JSON Lines still."""
    return any(line.startswith('{"') for line in lines)


def json_rows(
    source: Source, lines: Lines, fields: Collection[str], parse_float: Callable[[str], object] = float
) -> Iterator[tuple[int, dict[str, object]]]:
    """Each object's line, and those of its known fields that are not empty."""
    field_named = cache(lambda name: next((field for field in fields if folded(field) == folded(name)), None))
    decoder = json.JSONDecoder(object_pairs_hook=tuple, parse_float=parse_float)  # a dict would hide a repeated key
    seen: set[tuple[str, ...]] = set()
    for line, text in lines.numbered():
        if text.isspace() or (pairs := _pairs(source, decoder, line, text)) is None:
            continue
        seen.add(tuple(name for name, _ in pairs))
        row = {}
        for name, value in pairs:
            if (field := field_named(name)) in row:
                source.refuse(line, f"{field}: is given more than once")
            elif field and value not in (None, ""):
                row[field] = value
        yield line, row
    for warning in sorted({warning for names in seen for warning in misspellings(names, fields)}):
        source.note(warning)


def json_names(lines: Lines) -> list[str]:
    """Return the keys of all the objects, as each is first written. Bad lines are left for `json_rows` to refuse."""
    names: dict[str, str] = {}
    for text in filterfalse(str.isspace, lines):
        with suppress(ValueError, RecursionError):
            if isinstance(row := json.loads(text), dict):
                for name in row:
                    names.setdefault(folded(name), name)
    return list(names.values())


def _pairs(source: Source, decoder: json.JSONDecoder, line: int, text: str) -> tuple[tuple[str, object], ...] | None:
    if text.strip() == "{" or text.lstrip().startswith("["):
        source.give_up(
            line, "JSON Lines has one whole object to a line; `jq -c` writes that, or `jq -c '.[]'` from a list"
        )
    try:
        pairs = decoder.decode(text)
    except json.JSONDecodeError as error:
        source.refuse(line, f"is not JSON ({error.msg}, at character {error.pos + 1})")
    except (ValueError, RecursionError):
        source.refuse(line, "is nested too deeply, or holds too long a number")
    else:
        if isinstance(pairs, tuple):
            return pairs
        source.refuse(line, "is not a JSON object")
    return None
