"""Reads a sample sheet: a file of requests whose other columns are the user's own, and are kept as text."""

import csv
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from nodemanager.workload.columns import folded
from nodemanager.workload.json_lines import has_json_objects, is_json, json_names, json_rows
from nodemanager.workload.lines import Lines
from nodemanager.workload.source import Source
from nodemanager.workload.tables import DELIMITERS, TOTALS, Header, cells_under, find_header, table_rows

_NOT_A_ROW = re.compile(r"#\s|```")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: dict[str, str]  # every column, under its name in the file
    fields: dict[str, object]  # the request's fields that it gives


def read_sheet(source: Source, fields: Collection[str], wanted: Collection[str]) -> list[Row]:
    """Return the rows, of which there is at least one. `wanted` are likely names of columns. Raises WorkloadError."""
    # No column is required, so a comment or a Markdown fence would pass for a row, and be run.
    lines = source.read_lines()
    if skipped := lines.blank_out(_NOT_A_ROW):
        source.note(f"lines that begin with '# ' or '```' are skipped, the first being line {skipped}")
    if all(map(str.isspace, lines)):
        source.give_up(None, "is empty")
    if is_json(lines) or has_json_objects(lines):
        rows = list(_json_rows(source, lines, fields))
    else:
        rows = list(_table_rows(source, lines, fields, wanted))
    source.raise_mistakes()
    if not rows:
        source.give_up(None, "has no rows; it needs a line of column names, and then a line for each job")
    return rows


def _table_rows(source: Source, lines: Lines, fields: Collection[str], wanted: Collection[str]) -> Iterator[Row]:
    header = find_header(lines, ("id", *fields, *wanted)) or _widest_line(lines)
    for key, count in Counter(filter(None, header.keys)).items():
        if count > 1:
            source.refuse(header.line, f"the header has {key[:40]!r} more than once")
    source.raise_mistakes()
    # A column that the command uses is no misspelling of a field.
    used = {folded(name) for name in wanted}.intersection(header.keys) - {folded(field) for field in fields}
    given = list(table_rows(source, lines, header, (*fields, *used), required=()))
    written = dict(cells_under(source, lines, header))
    if len(given) > 2 and _is_totals(written[given[-1][0]]):
        source.note(f"line {given.pop()[0]} is a row of totals, and is skipped")
    for line, values in given:
        cells = {name.strip(): cell for name, cell in zip(header.names, written[line], strict=False) if folded(name)}
        yield Row(line, cells, {field: values[field] for field in fields if field in values})


def _is_totals(cells: Sequence[str]) -> bool:
    """A sample may be called `total` too, but a row of totals has numbers, and gaps where the others have text."""
    label, *rest = cells
    is_numbers = any(rest) and all(re.fullmatch(r"[\d.,' ]*", cell) for cell in rest)
    return folded(label) in TOTALS and is_numbers and not all(rest)


def _widest_line(lines: Lines) -> Header:
    """Take for the header the first of the top lines that has the most cells, as a title has fewer."""
    top = list(islice(((number, line) for number, line in lines.numbered() if folded(line) not in ("", "sep")), 5))
    candidates = (
        Header(number, mark, tuple(next(csv.reader([line[: csv.field_size_limit()]], delimiter=mark))))
        for number, line in top
        for mark in DELIMITERS
    )
    # A row has no more cells than the header, so a wider line that is alone in its width is a faulty row.
    headers = list(candidates)
    widths = Counter((header.delimiter, len(header.names)) for header in headers)
    likely = [header for header in headers if widths[header.delimiter, len(header.names)] > 1] or headers
    return max(likely, key=lambda header: sum(map(bool, header.keys)), default=Header(1, ",", ("-",)))


def _json_rows(source: Source, lines: Lines, fields: Collection[str]) -> Iterator[Row]:
    names = [name for name in json_names(lines) if folded(name)]
    field_of = {name: field for name in names for field in fields if folded(name) == folded(field)}
    for count, (line, values) in enumerate(json_rows(source, lines, names, parse_float=str), start=1):
        source.check_count(count)
        for name, value in values.items():
            if isinstance(value, tuple | list) and name not in field_of:
                source.refuse(line, f"{name}: must be text or a number")
        texts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}
        given = {field: values[name] for name, field in field_of.items() if name in values}
        yield Row(line, dict.fromkeys(names, "") | texts, given)
