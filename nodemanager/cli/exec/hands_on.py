"""`nodemanager ssh` and `cp`: working by hand in a request's directory."""

import os
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nodemanager.cli.client.connection import CaCertOption, UrlOption, connect
from nodemanager.cli.client.paths import path_of
from nodemanager.cli.errors import CommandError
from nodemanager.cli.exec.commands import LocalOption
from nodemanager.cli.options import OptionalConfigOption
from nodemanager.cli.output import printable, say
from nodemanager.cli.wording import files_and_bytes

if TYPE_CHECKING:
    from nodemanager.cli.client.http import Client
    from nodemanager.cli.exec.workdir import Workdir

KeyOption = Annotated[
    Path | None, typer.Option("--ssh-key", metavar="FILE", help="The request's key, if it is not one of your usual.")
]


def ssh(
    request_id: Annotated[str, typer.Argument(metavar="ID", help="A ready request.")],
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="A program and its arguments, or one quoted line of shell."),
    ] = None,
    tty: Annotated[bool, typer.Option("-t", "--tty", help="Give the command a terminal, as for `top`.")] = False,
    ssh_key: KeyOption = None,
    local: LocalOption = False,
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
) -> None:
    """Open a shell, or run a command, in a request's directory."""
    from nodemanager.cli.exec.ssh_workdir import SSH_FAILED

    with _open(connect(url, config, ca_cert), request_id, ssh_key, local) as workdir:
        if not command:
            words = [os.environ.get("SHELL") or "sh"] if workdir.is_local else ["bash", "-l"]
        else:
            words = ["bash", "-c", *command] if len(command) == 1 else command
        terminal = tty or (not command and sys.stdin.isatty())
        status = subprocess.call(workdir.command(words, terminal=terminal))
        if status == SSH_FAILED and not workdir.is_connected():
            raise CommandError(f"the connection to the node of request {request_id} was lost")
    raise typer.Exit(status if status >= 0 else 128 - status)


def cp(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="FROM... TO", help="Files or folders. Write one side as ID:PATH, which may be a glob."),
    ],
    ssh_key: KeyOption = None,
    local: LocalOption = False,
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
) -> None:
    """Copy files to or from a request's directory."""
    from nodemanager.cli.exec.copying import Copy

    copy = Copy.of(paths)
    with _open(connect(url, config, ca_cert), copy.request_id, ssh_key, local) as workdir:
        files, size_bytes = copy.run(workdir)
    say(f"Copied {files_and_bytes(files, size_bytes)}.", err=True)


def _open(client: "Client", request_id: str, ssh_key: Path | None, local: bool) -> "Workdir":
    from nodemanager.cli.exec.login import is_simulated, open_workdir
    from nodemanager.cli.requests.identity import named_identity
    from nodemanager.daemon.presence import is_announced

    identity_file = named_identity(ssh_key).file if ssh_key else None
    request = client.get(path_of("requests", request_id))
    if request["state"] != "ready":
        state = "has ended" if request["state"] == "ended" else "is not ready yet"
        raise CommandError(f"request {request_id} {state}. {request['reason']}")
    if is_simulated(request) and not (local or is_announced(client.url)):
        raise CommandError(
            f"the node of request {request_id} is not real; add --local to use this machine in its place"
        )
    workdir = open_workdir(request, identity_file)
    if workdir.is_local:
        say(printable(f"The node is simulated, so this works on this machine, in {workdir.path}."), err=True)
    return workdir
