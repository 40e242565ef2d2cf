"""What a job is to do, checked before anything is launched."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nodemanager.cli.errors import InputError
from nodemanager.cli.exec.downloads import Download
from nodemanager.cli.exec.uploads import Upload
from nodemanager.cli.requests.options import Fields, request_body
from nodemanager.model.job_fields import job_from_fields
from nodemanager.model.quantities import GIB, MIB, format_bytes

_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_FITS_ANY_NODE_BYTES = 100 * MIB


@dataclass(frozen=True, slots=True)
class Template:
    """A job as its command line gives it. With `--each`, its text has placeholders."""

    id: str | None
    fields: Fields
    argv: Sequence[str]
    env: Sequence[str] = field(repr=False)
    uploads: Sequence[str]
    downloads: Sequence[str]
    folder: str


@dataclass(frozen=True, slots=True)
class Plan:
    """One job. A job that is picked up by `attach` has begun already, so it has only what its downloads need."""

    id: str
    name: str  # for people; a row's id also has a digest
    downloads: tuple[str, ...]
    folder: Path  # for the downloads
    fields: Fields = field(default_factory=dict)
    argv: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    upload: Upload | None = None


def single_plan(template: Template, tell: Callable[[str], None]) -> Plan:
    """Return the plan of a job that is not a row of a sheet. Raises InputError or FieldsError."""
    job_id = f"exec-{os.urandom(4).hex()}" if template.id is None else template.id
    env, folder = read_variables(template.env), Path(template.folder).absolute()
    upload = Upload(template.uploads) if template.uploads else None
    Download(template.downloads, folder)  # this checks them
    fields = fitted_fields(job_id, template.fields, upload)
    if upload and fields.get("scratch") != template.fields.get("scratch"):
        tell(f"The uploads come to {format_bytes(upload.size_bytes)}, so it asks for {fields['scratch']} of scratch.")
    return Plan(job_id, job_id, tuple(template.downloads), folder, fields, tuple(template.argv), env, upload)


def read_variables(given: Sequence[str]) -> dict[str, str]:
    """Read each `NAME=VALUE`, or `NAME` to take its value from here. No message repeats what may be a secret."""
    variables = {}
    for text in given:
        name, has_value, value = text.partition("=")
        if not _VARIABLE_NAME.fullmatch(name):
            raise InputError("--env takes NAME or NAME=VALUE, and a name has only letters, digits and '_'")
        if not has_value and name not in os.environ:
            raise InputError(f"--env {name}: there is no such variable here; export it, or write {name}=VALUE")
        variables[name] = value if has_value else os.environ[name]
    return variables


def fitted_fields(job_id: str, fields: Fields, upload: Upload | None) -> Fields:
    """Check a request's fields, and give it scratch for its uploads unless the user has ruled that out."""
    body = request_body(fields)
    # Growth follows a job's writing, and an upload can outrun it, so the room must be there from the start.
    needs, size = job_from_fields({**body, "id": job_id}).needs, upload.size_bytes if upload else 0
    if size <= (needs.scratch_bytes or _FITS_ANY_NODE_BYTES):
        return body
    most = needs.max_scratch_bytes or needs.scratch_bytes
    if most and size > most:
        option = "--max-scratch" if needs.max_scratch_bytes else "--scratch"
        raise InputError(f"the uploads come to {format_bytes(size)}, but {option} is only {format_bytes(most)}")
    wanted_gib = -(-2 * size // GIB)  # as much again, for what the job writes
    return body | {"scratch": str(fields["max_scratch"]) if most and most < wanted_gib * GIB else f"{wanted_gib}G"}
