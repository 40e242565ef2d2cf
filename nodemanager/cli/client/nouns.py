"""Commands that are nouns: alone they list, and with a verb they change what is listed."""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

import typer

from nodemanager.cli.client.connection import CaCertOption, UrlOption, connect
from nodemanager.cli.errors import InputError
from nodemanager.cli.options import JsonOption, OptionalConfigOption
from nodemanager.cli.output import Json, print_json

if TYPE_CHECKING:
    from nodemanager.cli.client.http import Client


def noun(
    name: str,
    summary: str,
    show: Callable[[list[Json]], None],
    verbs: Mapping[str, Callable[..., None]],
    with_numbers: Collection[str] = (),
) -> typer.Typer:
    """Build a command group that, given no verb, fetches the API's list called `name` and prints it with `show`.

    To the verbs `with_numbers`, `-5` is an argument, so that it is refused for its value and not as an option.
    """
    group = typer.Typer(name=name, help=summary, subcommand_metavar=f"[{' | '.join(verbs)} ...]")
    for verb, command in verbs.items():
        group.command(verb, context_settings={"ignore_unknown_options": verb in with_numbers})(command)

    @group.callback(invoke_without_command=True)
    def list_them(
        context: typer.Context,
        url: UrlOption = None,
        config: OptionalConfigOption = None,
        ca_cert: CaCertOption = None,
        as_json: JsonOption = False,
    ) -> None:
        if context.invoked_subcommand:
            _refuse_early_options(context)
        else:
            print_list(connect(url, config, ca_cert), name, show, as_json)

    return group


def print_list(client: "Client", name: str, show: Callable[[list[Json]], None], as_json: bool) -> None:
    listed = list(client.listing(name))
    if as_json:
        print_json({name: listed})
    else:
        show(listed)


def _refuse_early_options(context: typer.Context) -> None:
    """Refuse options given before the verb, as an ignored --url would send the change to another daemon."""
    sources = filter(None, map(context.get_parameter_source, context.params))
    if any(source.name == "COMMANDLINE" for source in sources):
        raise InputError(f"put the options after `{context.info_name} {context.invoked_subcommand}`")
