"""Where nodes check in."""

import re
from collections.abc import Callable
from typing import cast

from fastapi import Response
from fastapi.responses import PlainTextResponse

from nodemanager.api.access import Rule
from nodemanager.api.bodies import json_object
from nodemanager.api.documents import InstructionsDocument
from nodemanager.api.lanes import REPORTS
from nodemanager.api.routing import Exchange, Route, reply
from nodemanager.fleet.events import Reported
from nodemanager.model.job_fields import read_count, read_fields, read_flag, read_id
from nodemanager.model.quantities import MAX_BYTES
from nodemanager.model.reports import REPORT_PATH, Instructions, Report

MAX_REPORT_BYTES = 256 * 1024
MAX_MESSAGE_LENGTH = 1_000

_DIRECTORY = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")


def post_report(exchange: Exchange) -> Response:
    """Report a node's health, and learn which request directories to make and remove."""
    # A failing node quotes its tools' output, and a stray byte in that must not cost us the reason.
    fields = json_object(exchange.body, strict_text=False)
    report = Report(**read_fields(fields, _READERS, required=("instance_id", "ok")))
    instructions = cast(Instructions, exchange.fleet.call(Reported(exchange.caller.launch_token, report)))
    if exchange.headers.get("accept", "").lower().startswith("text/plain"):
        lines = [f"make {name}\n" for name in instructions.make] + [f"remove {name}\n" for name in instructions.remove]
        lines += [f"join {instructions.join}\n"] if instructions.join else []
        return PlainTextResponse("".join(lines) + f"interval {instructions.interval}\n")
    return reply(InstructionsDocument.model_validate(instructions))


def _bytes(value: object) -> int:
    return read_count(value, most=MAX_BYTES)


def _message(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("must be text")
    return "".join(character if character.isprintable() else " " for character in value[:MAX_MESSAGE_LENGTH])


def _directories(value: object) -> frozenset[str]:
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise ValueError("must be a list of names")
    # A job can put anything beside its directory. What can't be a request's is not ours to act on.
    return frozenset(filter(_DIRECTORY.fullmatch, value))


_READERS: dict[str, Callable[[object], object]] = {
    "instance_id": read_id,
    "ok": read_flag,
    "scratch_bytes": _bytes,
    "ram_bytes": _bytes,
    "message": _message,
    "directories": _directories,
}
_SCHEMA = {
    "type": "object",
    "required": ["instance_id", "ok"],
    "properties": {
        "instance_id": {"type": "string"},
        "ok": {"type": "boolean"},
        "scratch_bytes": {"type": "integer", "minimum": 0, "description": "Free now."},
        "ram_bytes": {"type": "integer", "minimum": 0},
        "message": {"type": "string", "description": f"Cut to {MAX_MESSAGE_LENGTH:,} characters."},
        "directories": {"type": "array", "items": {"type": "string"}, "description": "Those that exist."},
    },
}

ROUTES = (
    Route(
        "POST",
        REPORT_PATH,
        Rule.NODE,
        post_report,
        {200: InstructionsDocument},
        body=_SCHEMA,
        max_body_bytes=MAX_REPORT_BYTES,
        plain_text=True,
        lane=REPORTS,
    ),
)
