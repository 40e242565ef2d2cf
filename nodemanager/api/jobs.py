"""The bodies that make and extend requests: how they are read, and their schemas."""

from collections.abc import Callable, Collection, Mapping
from itertools import islice
from typing import TypeVar

from starlette.exceptions import HTTPException

from nodemanager.api.access import Caller
from nodemanager.api.problems import MAX_FIELD_ERRORS, unknown_names
from nodemanager.model.job_fields import (
    JOB_FIELDS,
    MAX_COUNT,
    MAX_ID_LENGTH,
    FieldsError,
    job_from_fields,
    read_duration,
    read_fields,
)
from nodemanager.model.machines import ARCHES
from nodemanager.model.requests import Job

T = TypeVar("T")
Fields = Mapping[str, object]

MAX_BATCH = 10_000

_BYTES = {"type": ["number", "string"], "description": "GiB, below 10,000; or text with a unit, like `1.5T`."}
_TIME = {"type": ["number", "string"], "description": "Seconds, or text like `1h30m`."}
JOB_SCHEMA = {
    "type": "object",
    "required": ["cores"],
    "additionalProperties": False,
    "properties": {
        "id": {"type": "string", "minLength": 1, "maxLength": MAX_ID_LENGTH},
        "cores": {"type": "integer", "minimum": 1, "maximum": MAX_COUNT},
        "ram": _BYTES,
        "scratch": _BYTES,
        "role": {"type": "string"},
        "size": {"type": "string", "description": "Only a node of this size."},
        "gpus": {"type": "integer", "minimum": 0, "maximum": MAX_COUNT},
        "arch": {"enum": ARCHES},
        "preemptible": {"type": "boolean", "description": "May use spot."},
        "exclusive": {"type": "boolean", "description": "Shares its node with no other request."},
        "time_limit": _TIME,
    },
}
BATCH_SCHEMA = {
    "type": "object",
    "required": ["requests"],
    "additionalProperties": False,
    "properties": {
        "requests": {"type": "array", "maxItems": MAX_BATCH, "items": {**JOB_SCHEMA, "required": ["id", "cores"]}}
    },
}
_EXTENSION_READERS = dict.fromkeys(("time_limit", "extend_by"), read_duration)
EXTENSION_SCHEMA = {
    "type": "object",
    "minProperties": 1,
    "maxProperties": 1,
    "additionalProperties": False,
    "properties": dict.fromkeys(_EXTENSION_READERS, _TIME),
}


def read_named_job(job_id: str, fields: Fields, caller: Caller) -> Job:
    body_id = fields.get("id")
    if body_id is not None and str(body_id) != job_id:
        raise FieldsError({"id": "differs from the id in the path; leave it out"})
    return _read_job({**fields, "id": job_id}, caller)


def read_batch(fields: Fields, caller: Caller) -> list[Job]:
    jobs: dict[str, Job] = {}
    problems: dict[str, str] = {}
    for index, row in enumerate(_strictly(fields, ("requests",), _rows)):
        if not isinstance(row, dict):
            problems[f"requests[{index}]"] = "must be a JSON object"
        else:
            try:
                _add_once(jobs, _read_job(row, caller))
            except FieldsError as error:
                problems |= {f"requests[{index}].{name}": problem for name, problem in error.problems.items()}
        if len(problems) >= MAX_FIELD_ERRORS:
            break
    if problems:
        raise FieldsError(dict(islice(problems.items(), MAX_FIELD_ERRORS)))
    return list(jobs.values())


def read_extension(fields: Fields) -> dict[str, float]:
    """Seconds, under either `time_limit` or `extend_by`."""
    extension = _strictly(fields, _EXTENSION_READERS, lambda given: read_fields(given, _EXTENSION_READERS))
    if len(extension) != 1:
        raise FieldsError({"body": "must have either time_limit (the new total) or extend_by"})
    return extension


def _read_job(fields: Fields, caller: Caller) -> Job:
    if fields.get("role") is None:
        fields = {**fields, "role": caller.default_role()}
    job = _strictly(fields, JOB_FIELDS, job_from_fields)
    caller.require_role(job.needs.role)
    return job


def _rows(fields: Fields) -> list[object]:
    rows = fields.get("requests")
    if not isinstance(rows, list):
        raise FieldsError({"requests": "must be a list of requests"})
    if len(rows) > MAX_BATCH:
        raise HTTPException(413, f"requests: has {len(rows):,} entries, and a batch holds at most {MAX_BATCH:,}")
    return rows


def _add_once(jobs: dict[str, Job], job: Job) -> None:
    if job.id in jobs:
        raise FieldsError({"id": f"{job.id} comes earlier in this batch too"})
    jobs[job.id] = job


def _strictly(fields: Fields, known: Collection[str], read: Callable[[Fields], T]) -> T:
    """Refuse unknown fields along with bad ones: a misspelt `scratch` would get a node with none."""
    unknown = unknown_names(fields, known)
    try:
        value = read(fields)
    except FieldsError as error:
        raise FieldsError({**unknown, **error.problems}) from None
    if unknown:
        raise FieldsError(unknown)
    return value
