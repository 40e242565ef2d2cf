"""`nodemanager exec` and `attach`."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from nodemanager.cli.client.connection import CaCertOption, UrlOption, connect
from nodemanager.cli.errors import InputError, reporting_failures
from nodemanager.cli.exec.endings import OWN_FAILURE_STATUS
from nodemanager.cli.options import OptionalConfigOption
from nodemanager.cli.requests.options import Fields, with_request_options

KeyOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The key to log in with; without it, your usual one, or one made for you."),
]
LocalOption = Annotated[
    bool, typer.Option("--local", help="If the daemon's nodes are simulated, use this machine, wherever the daemon is.")
]
SummaryOption = Annotated[
    bool, typer.Option("--json", help="Sum up in JSON too: on stderr, if stdout is the command's.")
]


class StatusKeepingCommand(TyperCommand):
    """A command whose exit status is another program's, so that even bad usage must have one of its own."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.allow_interspersed_args = self.name != "exec"  # what follows the program's name is the program's
        try:
            return super().parse_args(ctx, args)
        except typer.TyperException as error:
            vars(error)["exit_code"] = OWN_FAILURE_STATUS
            raise


@with_request_options
def exec(
    *,
    argv: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The program, and its arguments.")],
    request_id: Annotated[str | None, typer.Option("--id", metavar="ID", help="A name for the job.")] = None,
    fields: Fields,
    upload: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="A file or folder to send first. Repeatable.")
    ] = None,
    download: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="What to fetch afterwards, like 'out/*.fa'. Repeatable.")
    ] = None,
    to: Annotated[str, typer.Option(metavar="DIR", help="Where downloads go.")] = ".",
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME[=VALUE]", help="A variable for the command. Repeatable.")
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Leave once the command has begun.")] = False,
    retries: Annotated[int, typer.Option(metavar="N", min=0, help="Run it again if its node is lost.")] = 0,
    each: Annotated[
        str | None, typer.Option(metavar="FILE", help="Run a job for each row, with {column} filled in.")
    ] = None,
    logs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where --each keeps its logs, and what has succeeded.")
    ] = None,
    redo_changed: Annotated[
        bool, typer.Option("--redo-changed", help="With --each, also run the rows whose uploads have changed since.")
    ] = False,
    ssh_key: KeyOption = None,
    no_ssh_key: Annotated[bool, typer.Option("--no-ssh-key", hidden=True, help="Refused.")] = False,
    wait: Annotated[bool, typer.Option("--wait", hidden=True, help="It always waits.")] = False,
    local: LocalOption = False,
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
    as_json: SummaryOption = False,
) -> None:
    """Run a command on a node, and fetch its results.

    Exits with the command's status, with 124 if its time ran out, or with 125 for a failure of its own.
    """
    from nodemanager.cli.exec.daemon_calls import DaemonCalls
    from nodemanager.cli.exec.plan import Template
    from nodemanager.cli.exec.records import forget_old_records
    from nodemanager.cli.exec.setting import Setting
    from nodemanager.cli.exec.stand_in import StandIn
    from nodemanager.cli.requests.identity import default_identity, named_identity
    from nodemanager.daemon.presence import is_announced

    with _own_failures(), ExitStack() as stack:
        if no_ssh_key:
            raise InputError("--no-ssh-key: a command runs as its request's own user, who needs a key")
        if logs and each is None:
            raise InputError("--logs goes with --each; one job's output goes to stdout and stderr")
        if redo_changed and each is None:
            raise InputError("--redo-changed goes with --each; one job is always run")
        client = connect(url, config, ca_cert)
        if not (identity := named_identity(ssh_key) if ssh_key else default_identity()):
            raise InputError("a command needs an SSH key; give one with --ssh-key")
        template = Template(request_id, fields, argv, env or (), upload or (), download or (), to)
        daemon = DaemonCalls(client, identity.public_key)
        stand_in = stack.enter_context(closing(StandIn(client.url, ca_cert)))
        setting = Setting(daemon, identity.file, None, local or is_announced(client.url), stand_in, streams=True)
        forget_old_records()
        if each is None:
            from nodemanager.cli.exec.single import run_one

            status = run_one(template, setting, retries=retries, detach=detach, as_json=as_json)
        else:
            from nodemanager.cli.exec.batch import run_each

            status = run_each(
                template,
                each,
                logs,
                setting,
                retries=retries,
                detach=detach,
                redo_changed=redo_changed,
                as_json=as_json,
            )
    raise typer.Exit(status)


def attach(
    request_id: Annotated[str, typer.Argument(metavar="ID", help="A job, as `requests` lists it.")],
    download: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Fetch this, not what `exec` was told. Repeatable.")
    ] = None,
    to: Annotated[Path | None, typer.Option(metavar="DIR", help="Download here, not where `exec` was to.")] = None,
    ssh_key: KeyOption = None,
    local: LocalOption = False,
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
    as_json: SummaryOption = False,
) -> None:
    """Pick up a job's output, results and exit status.

    Ctrl-C leaves the job running.
    """
    from nodemanager.cli.exec.daemon_calls import DaemonCalls
    from nodemanager.cli.exec.setting import Setting
    from nodemanager.cli.exec.single import attach_to
    from nodemanager.cli.exec.stand_in import StandIn
    from nodemanager.cli.requests.identity import named_identity
    from nodemanager.daemon.presence import is_announced

    with _own_failures():
        client = connect(url, config, ca_cert)
        key = named_identity(ssh_key).file if ssh_key else None
        may_run_here = local or is_announced(client.url)
        setting = Setting(DaemonCalls(client), key, None, may_run_here, StandIn(client.url, ca_cert), streams=True)
        status = attach_to(request_id, setting, download or (), to, as_json=as_json)
    raise typer.Exit(status)


@contextmanager
def _own_failures() -> Iterator[None]:
    try:
        with reporting_failures():
            yield
    except typer.Exit:
        raise typer.Exit(OWN_FAILURE_STATUS) from None
