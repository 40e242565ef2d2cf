"""`nodemanager extend`: more time or more scratch for a request."""

import math
from typing import Annotated

import typer

from nodemanager.cli.client.connection import CaCertOption, UrlOption, connect
from nodemanager.cli.client.paths import path_of
from nodemanager.cli.errors import CommandError, InputError
from nodemanager.cli.options import JsonOption, OptionalConfigOption, bytes_of, seconds_of
from nodemanager.cli.output import Json, print_json, printable, say
from nodemanager.cli.wording import epoch


def extend(
    request_id: Annotated[str, typer.Argument(metavar="ID", help="A request, as `status` lists it.")],
    by: Annotated[str | None, typer.Option(metavar="TIME", help="Add this to its time limit.")] = None,
    from_now: Annotated[str | None, typer.Option("--for", metavar="TIME", help="End it this long from now.")] = None,
    shorten: Annotated[bool, typer.Option("--shorten", help="Let --for end it sooner than before.")] = False,
    scratch: Annotated[str | None, typer.Option(metavar="BYTES", help="Raise its scratch to this, like 3T.")] = None,
    max_scratch: Annotated[
        str | None, typer.Option(metavar="BYTES", help="Let its scratch grow by itself, as it fills, up to this.")
    ] = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Don't wait for its scratch to grow.")] = False,
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give a request more time or more scratch, while it runs."""
    from nodemanager.cli.requests.growing import refusal, scratch_sentence, wait_for_growth
    from nodemanager.cli.requests.submit import ending

    given = {"extend_by": by, "time_limit": from_now, "scratch": scratch, "max_scratch": max_scratch}
    body: Json = {name: value for name, value in given.items() if value is not None}
    if not body:
        raise InputError("give either --by TIME or --for TIME for more time, or --scratch or --max-scratch BYTES")
    if by is not None and from_now is not None:
        raise InputError("give either --by TIME or --for TIME")
    asked_bytes = 0 if scratch is None else bytes_of("--scratch", scratch)
    client, path = connect(url, config, ca_cert), path_of("requests", request_id)
    if from_now is not None:
        seconds = seconds_of("--for", from_now)
        before = client.get(path)
        limit = body["time_limit"] = _seconds_used(before, client.now()) + seconds
        # Scratch files go when the time is up, so --for typed in place of --by must not bring that forward.
        if before["state"] != "ended" and limit < (before["time_limit"] or math.inf) and not shorten:
            raise InputError(
                f"--for {from_now} would end {request_id} sooner than it now does; use --by, or add --shorten"
            )
    document = client.change("PATCH", path, body, _unconfirmed)
    if (by or from_now) and not as_json:
        say(printable(f"Request {request_id} now ends {ending(document)}."))
    if not no_wait:
        document = wait_for_growth(client, document, asked_bytes)
    if as_json:
        print_json(document)
    if why := refusal(document, asked_bytes):
        raise CommandError(printable(why))
    if (scratch or max_scratch) and not as_json:
        say(printable(scratch_sentence(document)))


def _unconfirmed(document: Json) -> str:
    return (
        f"the new time limit is stored, but {document['node']} has not confirmed it. Until it hears from the daemon, "
        "it may still stop itself after the earlier limit, and lose the request's files."
    )


def _seconds_used(document: Json, now: float) -> int:
    """Return how much of its time limit a request has used, counted from when it became ready."""
    if document["ready_at"] is None:
        return 0
    return max(math.ceil(now - epoch(document["ready_at"])), 0)
