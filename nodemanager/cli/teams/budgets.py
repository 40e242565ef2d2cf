"""`nodemanager budgets`: the dollars that each role, or the whole fleet, may spend in a period."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from nodemanager.cli.client.connection import CaCertOption, UrlOption, connect
from nodemanager.cli.client.nouns import noun, print_list
from nodemanager.cli.client.paths import role_path
from nodemanager.cli.options import JsonOption, OptionalConfigOption
from nodemanager.cli.output import Json, print_answer, print_table, say
from nodemanager.model.budgets import Budget, Period, format_dollars
from nodemanager.model.roles import EVERY_ROLE

if TYPE_CHECKING:
    from nodemanager.cli.client.http import Client

RoleArgument = Annotated[str, typer.Argument(metavar="ROLE", help="A role, like eng/ml, or % for the whole fleet.")]

_FIGURES = ("spent", "committed", "remaining", "forecast")


def set_budget(
    role: RoleArgument,
    amount: Annotated[str, typer.Argument(metavar="DOLLARS", help="Like 500 or 12.50.")],
    period: Annotated[
        str | None,
        typer.Option(
            "--period",
            metavar="PERIOD",
            help="month, week or day, by the UTC calendar; or total. Without it, the budget's present one, or month.",
        ),
    ] = None,
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
    as_json: JsonOption = False,
) -> None:
    """Set what a role and all under it may spend. What the period has cost so far counts.

    Work that could overspend it waits. No running job is ended.
    """

    client = connect(url, config, ca_cert)
    body = {"amount": amount, "period": _present_period(client, role) if period is None else period}
    answer = client.call("PUT", _path(role), body)
    terms = Budget(role, answer["amount"], Period(answer["period"])).terms
    spent, remaining = format_dollars(answer["spent"]), format_dollars(answer["remaining"])
    print_answer(answer, f"{_whose(role)} may spend {terms}: {spent} is spent, and {remaining} remains.", as_json)


def remove_budget(
    role: RoleArgument,
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove a budget."""

    answer = connect(url, config, ca_cert).call("DELETE", _path(role))
    print_answer(answer, f"{_whose(role)} has no budget of its own now.", as_json)


def list_budgets(
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the budgets, as `budgets` alone does."""

    print_list(connect(url, config, ca_cert), "budgets", _show, as_json)


def _present_period(client: "Client", role: str) -> str:
    from nodemanager.cli.client.http import NotVisibleError

    try:
        return str(client.get(_path(role))["period"])
    except NotVisibleError:
        return Period.MONTH


def _path(role: str) -> str:
    return f"/v1/budgets/{quote(role)}" if role == EVERY_ROLE else role_path("budgets", role)


def _whose(role: str) -> str:
    return "The whole fleet" if role == EVERY_ROLE else role


def _row(budget: Json) -> tuple[str, ...]:
    role = "% (fleet)" if budget["role"] == EVERY_ROLE else budget["role"]
    figures = ("-" if budget[name] is None else format_dollars(budget[name]) for name in _FIGURES)
    renews = (budget["renews_at"] or "never").partition("T")[0]
    return role, format_dollars(budget["amount"]), budget["period"], *figures, budget["state"], renews


def _show(listed: Sequence[Json]) -> None:
    if listed:
        print_table(("ROLE", "AMOUNT", "PERIOD", *map(str.upper, _FIGURES), "STATE", "RENEWS"), map(_row, listed))
    else:
        say("There are no budgets.")


budgets = noun(
    "budgets",
    "List or set what roles may spend, in dollars.",
    _show,
    {"set": set_budget, "list": list_budgets, "remove": remove_budget},
    with_numbers=("set",),
)
