"""Reads REQUESTS and TRACE files. The format is told by the content, and `-` is standard input."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nodemanager.model.job_fields import JOB_FIELDS, FieldsError, job_from_fields, read_fields
from nodemanager.model.quantities import MAX_SECONDS, parse_seconds
from nodemanager.model.requests import Job, TracedJob
from nodemanager.workload.foreign import refuse_foreign
from nodemanager.workload.json_lines import has_json_objects, is_json, json_rows
from nodemanager.workload.lines import Lines
from nodemanager.workload.sacct.columns import SACCT_FIELDS
from nodemanager.workload.sacct.fixed_width import find_fixed_header
from nodemanager.workload.sacct.trace import is_sacct, sacct_jobs
from nodemanager.workload.source import Source
from nodemanager.workload.tables import Header, find_header, table_rows

_Readers = Mapping[str, Callable[[object], object]]
_Rows = Iterator[tuple[int, dict[str, object]]]

# Disks are imported into a running fleet, and a plan or a replay has none. Nor does anyone log in to one.
_FIELDS = tuple(field for field in JOB_FIELDS if field not in ("disks", "ssh_key"))
_BARE_SECONDS = re.compile(r"[0-9]+(?:\.[0-9]*)?")
_LATEST_SUBMIT = 10**10  # room for seconds since 1970, but not for milliseconds


@dataclass(frozen=True, slots=True)
class Trace:
    jobs: tuple[TracedJob, ...]  # in the file's order
    notes: tuple[str, ...]  # on whatever was left out or changed


def read_requests(path: Path | str, warn: Callable[[str], None] = lambda note: None) -> list[Job]:
    """The file's jobs, in its order. `warn` is told of whatever was left out. Raises WorkloadError."""
    source = Source(path)
    lines = source.read_lines()
    header = _header(source, lines)
    if header and is_sacct(header):
        source.give_up(header.line, "the header needs 'id' and 'cores'; sacct's output is a trace, for `simulate`")
    jobs = [job for job, _ in _jobs(source, _rows(source, lines, header, {}), {})]
    source.raise_mistakes()
    for note in source.notes:
        warn(note)
    return jobs


def read_trace(path: Path | str) -> Trace:
    """Read a trace of jobs. Raises WorkloadError."""
    source = Source(path)
    lines = source.read_lines()
    header = _header(source, lines)
    if header and is_sacct(header):
        jobs = sacct_jobs(source, lines, header)
    else:
        rows = _rows(source, lines, header, _TIMES)
        jobs = [TracedJob(job, **times) for job, times in _jobs(source, rows, _TIMES)]
    source.raise_mistakes()
    return Trace(tuple(jobs), tuple(source.notes))


def _header(source: Source, lines: Lines) -> Header | None:
    """Find the header, or return None for JSON Lines."""
    if is_json(lines):
        refuse_foreign(source, lines)
        return None
    if all(map(str.isspace, lines)):
        source.give_up(None, "is empty")
    header = find_fixed_header(source, lines) or find_header(lines, (*_FIELDS, *_TIMES, *SACCT_FIELDS))
    if header is None or not (is_sacct(header) or {"id", "cores"} <= set(header.keys)):
        refuse_foreign(source, lines)
    if header is None and not has_json_objects(lines):
        advice = "it needs a row of column names, like id,cores,ram,scratch, or sacct's own (leave out --noheader)"
        source.give_up(None, f"has no header; {advice}")
    return header


def _rows(source: Source, lines: Lines, header: Header | None, more: _Readers) -> _Rows:
    fields = (*_FIELDS, *more)
    if header is None:
        return json_rows(source, lines, fields)
    return table_rows(source, lines, header, fields, required=("id", "cores", *more))


def _jobs(source: Source, rows: _Rows, more: _Readers) -> Iterator[tuple[Job, dict[str, Any]]]:
    """Each good row's job, with the values of the further fields."""
    first_lines: dict[str, int] = {}
    for line, row in rows:
        problems: dict[str, str] = {}
        try:
            job = job_from_fields(row)
        except FieldsError as error:
            problems |= error.problems
        try:
            values = read_fields(row, more, required=tuple(more))
        except FieldsError as error:
            problems |= error.problems
        if "id" not in problems and (first := first_lines.setdefault(str(row["id"]), line)) != line:
            problems["id"] = f"{row['id']!r} is already used on line {first}"
        source.check_count(len(first_lines))
        if problems:
            source.refuse_fields(line, problems)
        else:
            yield job, values


def _seconds(value: object, most: int) -> float:
    """Read a time that, unlike a time limit, may be zero."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("must be seconds")
    text = f"{value:f}" if isinstance(value, float) else str(value)
    seconds = float(text) if _BARE_SECONDS.fullmatch(text) else parse_seconds(text)
    if seconds > most:
        raise ValueError(f"must be seconds, and at most {most:,}")
    return seconds


_TIMES: _Readers = {
    "submit": lambda value: _seconds(value, _LATEST_SUBMIT),
    "runtime": lambda value: _seconds(value, MAX_SECONDS),
}
