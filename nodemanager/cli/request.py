"""`nodemanager request`, `extend` and `release`: the life of one request."""

import math
import os
import time
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from nodemanager.cli.common import CommandError, InputError, JsonOption, OptionalConfigOption, print_json, say
from nodemanager.cli.connection import CaCertOption, UrlOption, connect

if TYPE_CHECKING:
    from nodemanager.cli.client import Json


def request(
    request_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="A name for it, which makes the command safe to repeat.")
    ] = None,
    cores: Annotated[int, typer.Option(metavar="N", help="Cores.")] = 1,
    ram: Annotated[str | None, typer.Option(metavar="BYTES", help="Memory, like 64 (GiB) or 512M.")] = None,
    scratch: Annotated[str | None, typer.Option(metavar="BYTES", help="Scratch space, like 500 (GiB) or 3T.")] = None,
    gpus: Annotated[int | None, typer.Option(metavar="N", help="GPUs.")] = None,
    arch: Annotated[str | None, typer.Option(metavar="NAME", help="x86_64, the default, or arm64.")] = None,
    size: Annotated[str | None, typer.Option(metavar="ID", help="This size, not the cheapest that fits.")] = None,
    role: Annotated[str | None, typer.Option(metavar="NAME", help="Whom the node is charged to.")] = None,
    preemptible: Annotated[bool, typer.Option("--preemptible", help="It may use a spot node.")] = False,
    exclusive: Annotated[bool, typer.Option("--exclusive", help="It shares its node with no other.")] = False,
    time_limit: Annotated[
        str | None, typer.Option("--for", metavar="TIME", help="End it this long after it is ready, like 4h.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until it is ready.")] = False,
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
    as_json: JsonOption = False,
) -> None:
    """Ask for room on a node.

    Prints the price, the end time and how to log in.
    """
    from nodemanager.cli.asking import Asking

    if request_id is None:
        request_id = f"req-{os.urandom(4).hex()}"
    asking = Asking(connect(url, config, ca_cert), request_id)
    body = {
        "cores": cores,
        "ram": ram,
        "scratch": scratch,
        "gpus": gpus,
        "arch": arch,
        "size": size,
        "role": role,
        "preemptible": preemptible,
        "exclusive": exclusive,
        "time_limit": time_limit,
    }
    document = asking.submit(body, until_ready=wait)
    if as_json:
        print_json(document)
    if document["state"] == "ended":
        raise CommandError(f"request {request_id} is over. {document['reason']} A new one needs a new id.")
    if not as_json:
        asking.describe(document)


def extend(
    request_id: Annotated[str, typer.Argument(metavar="ID")],
    by: Annotated[str | None, typer.Option(metavar="TIME", help="Add this to its time limit.")] = None,
    from_now: Annotated[str | None, typer.Option("--for", metavar="TIME", help="End it this long from now.")] = None,
    shorten: Annotated[bool, typer.Option("--shorten", help="Let --for end it sooner than before.")] = False,
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give a request more time."""
    from nodemanager.cli.asking import ending
    from nodemanager.cli.client import path_of

    if (by is None) == (from_now is None):
        raise InputError("give either --by TIME or --for TIME")
    client, path = connect(url, config, ca_cert), path_of("requests", request_id)
    if from_now is None:
        document = client.call("PATCH", path, {"extend_by": by})
    else:
        seconds = _seconds(from_now)
        before = client.get(path)
        limit = _seconds_used(before) + seconds
        # Scratch files go when the time is up, so --for typed in place of --by must not bring that forward.
        if before["state"] != "ended" and limit < (before["time_limit"] or math.inf) and not shorten:
            raise InputError(
                f"--for {from_now} would end {request_id} sooner than it now does; use --by, or add --shorten"
            )
        document = client.call("PATCH", path, {"time_limit": limit})
    if as_json:
        print_json(document)
    else:
        say(f"Request {request_id} now ends {ending(document)}.")


def release(
    request_ids: Annotated[list[str], typer.Argument(metavar="ID...")],
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
    as_json: JsonOption = False,
) -> None:
    """End requests, and give up their room and their scratch files."""
    from nodemanager.cli.client import UnavailableError, path_of

    client = connect(url, config, ca_cert)
    paths = [path_of("requests", request_id) for request_id in dict.fromkeys(request_ids)]
    released: list[Json] = []
    refused = False
    for path in paths:
        try:
            released.append(client.call("DELETE", path))
        except UnavailableError:
            raise
        except CommandError as error:  # one mistyped id must not keep the others' nodes billing
            say(f"error: {error}", err=True)
            refused = True
        else:
            if not as_json:
                say(f"{released[-1]['id']}: {released[-1]['reason']}")
    if as_json:
        print_json({"requests": released})
    if refused:
        raise typer.Exit(CommandError.exit_status)


def _seconds(text: str) -> float:
    from nodemanager.model.job_fields import read_duration

    try:
        return read_duration(text)
    except ValueError as error:
        raise InputError(f"--for: {error}") from None


def _seconds_used(document: "Json") -> int:
    """A time limit is counted from when the request became ready."""
    if document["ready_at"] is None:
        return 0
    return max(math.ceil(time.time() - datetime.fromisoformat(document["ready_at"]).timestamp()), 0)
