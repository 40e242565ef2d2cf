"""Reads the output of Slurm's `sacct --parsable2` as a trace."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TypeVar

from nodemanager.model.job_fields import MAX_COUNT, FieldsError, read_count, read_id
from nodemanager.model.quantities import GIB, counted, parse_bytes
from nodemanager.model.requests import Job, Needs, TracedJob
from nodemanager.workload.numbers import clock_seconds
from nodemanager.workload.source import Source
from nodemanager.workload.tables import Header, cells_under, note_title

_Value = TypeVar("_Value")
_Row = Mapping[str, str]

# Where a fact has several columns, the first that has a value is used. What a job got explains its runtime better
# than what it asked for.
_ID = ("JobID", "JobIDRaw")
_CORES = ("AllocCPUS", "NCPUS", "ReqCPUS")
_NODES = ("NNodes", "AllocNodes", "ReqNodes")
_TRES = ("AllocTRES", "ReqTRES")
_NEEDED = (_ID, ("Submit",), ("ElapsedRaw", "Elapsed", "End"), (*_CORES, *_TRES))
SACCT_FIELDS = (*(name for names in _NEEDED for name in names), *_NODES, "Start", "State", "ReqMem", "Timelimit")

_FREE_TEXT = ("jobname", "submitline", "comment", "constraints", "workdir")
_NO_VALUE = {"", "unknown", "none", "n/a", "invalid", "unlimited", "partition_limit"}
_NEVER_RAN, _UNFINISHED = "never ran", "had not ended"


def is_sacct(header: Header) -> bool:
    return "cores" not in header.keys and any(name.lower() in header.keys for name in _ID)


def sacct_jobs(source: Source, lines: Sequence[str], header: Header) -> list[TracedJob]:
    """The jobs that ran and ended, with the first of them submitted at 0. The rest are counted in the notes."""
    _check_header(source, header)
    note_title(source, lines, header)
    jobs: list[TracedJob] = []
    runs: Counter[str] = Counter()
    left_out: dict[str, list[int]] = {}
    split = 0
    for line, row in _job_rows(source, lines, header):
        try:
            if why := _why_left_out(row):
                left_out.setdefault(why, []).append(line)
                continue
            name = _required(row, _ID, read_id)
            runs[name] += 1
            parts = _parts(row, name if runs[name] == 1 else f"{name}#{runs[name]}")
        except FieldsError as error:
            source.refuse_fields(line, error.problems)
            continue
        jobs += parts
        split += len(parts) > 1
        source.check_count(len(jobs))
    for why, places in left_out.items():
        source.note(f"left out {counted(len(places), 'job')} that {why} (the first is on line {places[0]})")
    if split:
        source.note(f"split {counted(split, 'multi-node job')} evenly, into one job for each node")
    if repeats := runs.total() - len(runs):
        source.note(f"kept {counted(repeats, 'further run')} of requeued jobs, as ID#2 and so on")
    first = min((traced.submit for traced in jobs), default=0)
    return [replace(traced, submit=traced.submit - first) for traced in jobs]


def _check_header(source: Source, header: Header) -> None:
    for names in _NEEDED:
        if not any(name.lower() in header.keys for name in names):
            source.refuse(header.line, f"this sacct output needs {' or '.join(names)}; add it to --format")
    source.raise_mistakes()
    if not any(name.lower() in header.keys for name in ("ReqMem", *_TRES)):
        source.note("has no AllocTRES, ReqTRES or ReqMem, so its jobs ask for no memory")


def _job_rows(source: Source, lines: Sequence[str], header: Header) -> Iterator[tuple[int, _Row]]:
    keys, steps = header.keys, 0
    free_text = next((keys.index(key) for key in _FREE_TEXT if key in keys), None)
    # sacct quotes nothing, but a spreadsheet that saved its output again does.
    for line, cells in cells_under(source, lines, header, quoted=header.delimiter != "|"):
        if extra := len(cells) - len(keys):
            if free_text is None:
                source.refuse(line, "has more cells than the header")
                continue
            del cells[free_text : free_text + extra]
        row = {key: cell for key, cell in zip(keys, cells, strict=True) if cell.lower() not in _NO_VALUE}
        if "." in row.get("jobid", row.get("jobidraw", "")):
            steps += 1
        else:
            yield line, {key: "" for key in ("start", "end") if key in keys} | row
    if steps:
        source.note(f"skipped {counted(steps, 'job step')}, whose time is counted in the jobs themselves")


def _why_left_out(row: _Row) -> str | None:
    state = row.get("state", "").upper()
    no_cores = row.get("alloccpus") == "0"
    if state.startswith("PENDING") or no_cores or (row.get("start") == "" and "submit" in row):
        return _NEVER_RAN
    if state.startswith(("RUNNING", "SUSPENDED")) or (row.get("end") == "" and "submit" in row):
        return _UNFINISHED
    # Older versions give a job that was cancelled in the queue a start, equal to its end.
    return _NEVER_RAN if state.startswith(("CANCELLED", "REVOKED", "DEADLINE")) and not _runtime(row) else None


def _parts(row: _Row, name: str) -> list[TracedJob]:
    """One job for each node that the row's job had."""
    tres: dict[str, int] = {}
    for column in reversed(_TRES):
        tres |= _first(row, (column,), _tres) or {}
    cores = _first(row, _CORES, _count) or tres.get("cpu")
    if not cores:
        raise FieldsError({"AllocCPUS": "is required"})
    nodes = min(cores, _first(row, _NODES, _count) or tres.get("node") or 1)
    ram = tres.get("mem") or _first(row, ("ReqMem",), lambda text: _job_memory(text, cores, nodes)) or 0
    gpus = tres.get("gres/gpu", sum(count for key, count in tres.items() if key.startswith("gres/gpu:")))
    scratch = tres.get("gres/scratch", 0) * GIB
    limit = _first(row, ("TimelimitRaw",), lambda text: _seconds(text) * 60) or _first(row, ("Timelimit",), _duration)
    submit, runtime = _required(row, ("Submit",), _moment), _runtime(row)

    def part(index: int) -> Job:
        own_cores, own_ram, own_scratch, own_gpus = (
            total // nodes + (index < total % nodes) for total in (cores, ram, scratch, gpus)
        )
        needs = Needs(own_cores, own_ram, own_scratch, own_gpus)
        return Job(name if nodes == 1 else f"{name}:{index + 1}", needs, limit or None)

    return [TracedJob(part(index), submit, runtime) for index in range(nodes)]


def _runtime(row: _Row) -> float:
    for column, read in (("ElapsedRaw", _seconds), ("Elapsed", _duration)):
        if (seconds := _first(row, (column,), read)) is not None:
            return seconds
    seconds = _required(row, ("End",), _moment) - _required(row, ("Start",), _moment)
    if seconds < 0:
        raise FieldsError({"End": "is before Start"})
    return seconds


def _first(row: _Row, columns: Sequence[str], read: Callable[[str], _Value]) -> _Value | None:
    for column in columns:
        if text := row.get(column.lower()):
            try:
                return read(text)
            except ValueError as error:
                raise FieldsError({column: str(error)}) from None
    return None


def _required(row: _Row, columns: Sequence[str], read: Callable[[str], _Value]) -> _Value:
    if (value := _first(row, columns, read)) is None:
        raise FieldsError({columns[0]: "is required"})
    return value


def _moment(text: str) -> float:
    if text.isdecimal():  # SLURM_TIME_FORMAT=%s
        return float(read_count(text, most=10**11))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("must be like 2026-03-01T09:30:00; run sacct with SLURM_TIME_FORMAT=standard") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _seconds(text: str) -> float:
    return float(read_count(text, most=2**32))


def _duration(text: str) -> float:
    if (seconds := clock_seconds(f"0:{text}" if text.count(":") == 1 else text)) is None:
        raise ValueError("must be like 1-12:30:00, 12:30:00 or 30:00")
    return seconds


def _count(text: str) -> int:
    """Without --noconvert, sacct writes 2048 as 2K."""
    if match := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?)K", text):
        return read_count(math.ceil(float(match[1]) * 1024))
    return read_count(text, most=MAX_COUNT)


def _memory(text: str) -> int:
    return parse_bytes(text + "M" if text[-1:].isdigit() else text)


def _job_memory(text: str, cores: int, nodes: int) -> int:
    """Until Slurm 21.08, ReqMem was for each core (`4Gc`) or node (`4Gn`); since then it is the job's total."""
    return _memory(text.rstrip("cn?")) * {"c": cores, "n": nodes}.get(text[-1], 1)


def _tres(text: str) -> dict[str, int]:
    amounts = {}
    for key, _, value in (item.partition("=") for item in text.split(",")):
        try:
            if key == "mem":
                amounts[key] = _memory(value)
            elif key in ("cpu", "node", "gres/gpu", "gres/scratch") or key.startswith("gres/gpu:"):
                amounts[key] = _count(value)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
    return amounts
