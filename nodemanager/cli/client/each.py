"""Makes the same call for each of several ids."""

from collections.abc import Callable, Iterable

import typer

from nodemanager.cli.client.http import UnavailableError
from nodemanager.cli.client.paths import path_of
from nodemanager.cli.errors import CommandError
from nodemanager.cli.output import Json, print_json, printable, say


def call_each(
    collection: str,
    ids: Iterable[str],
    call: Callable[[str], Json],
    outcome: Callable[[Json], str],
    as_json: bool,
    settle: Callable[[list[Json]], list[Json]] | None = None,
) -> None:
    """Give each id's path to `call`. A refusal ends in exit status 1, but only once the others are done.

    `settle` is then given all the answers, and returns them brought up to date.
    """
    paths = [path_of(collection, item_id) for item_id in dict.fromkeys(ids)]
    done = []
    for path in paths:
        try:
            done.append(call(path))
        except UnavailableError:
            raise
        except CommandError as error:  # one mistyped id must not keep the others' nodes billing
            say(f"error: {error}", err=True)
        else:
            if not as_json:
                say(printable(outcome(done[-1])))
    if settle:
        done = settle(done)
    if as_json:
        print_json({collection: done})
    if len(done) < len(paths):
        raise typer.Exit(CommandError.exit_status)
