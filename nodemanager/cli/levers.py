"""`nodemanager drain`, `hold`, `resume` and `adopt`."""

from typing import TYPE_CHECKING, Annotated

import typer

from nodemanager.cli.common import CommandError, JsonOption, OptionalConfigOption, print_json, printable, say
from nodemanager.cli.connection import CaCertOption, UrlOption, connect

if TYPE_CHECKING:
    from nodemanager.cli.client import Client, Json

NodesArgument = Annotated[list[str], typer.Argument(metavar="NODE...")]


def drain(
    node_ids: NodesArgument,
    force: Annotated[bool, typer.Option("--force", help="End their requests now. Their files are lost.")] = False,
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop nodes once their requests have ended.

    They get no more work meanwhile. This is also how a held or unknown node is stopped.
    """
    _pull(connect(url, config, ca_cert), "drain", node_ids, as_json, {"force": force})


def hold(
    node_ids: NodesArgument,
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
    as_json: JsonOption = False,
) -> None:
    """Keep nodes running, and give them no more work."""
    _pull(connect(url, config, ca_cert), "hold", node_ids, as_json)


def resume(
    node_ids: Annotated[list[str] | None, typer.Argument(metavar="[NODE...]")] = None,
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
    as_json: JsonOption = False,
) -> None:
    """Undo a hold or a drain; with no node, undo `down`."""
    client = connect(url, config, ca_cert)
    if node_ids:
        _pull(client, "resume", node_ids, as_json)
        return
    answer = client.call("POST", "/v1/up")
    if as_json:
        print_json(answer)
    else:
        say("Launching is on. Held and draining nodes stay so until they are resumed by name.")


def adopt(
    node_ids: NodesArgument,
    url: UrlOption = None,
    config: OptionalConfigOption = None,
    ca_cert: CaCertOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put unknown nodes in service.

    They count as empty from then on, and are stopped when idle: first see that no job still runs on them.
    """
    _pull(connect(url, config, ca_cert), "adopt", node_ids, as_json)


def _pull(client: "Client", lever: str, node_ids: list[str], as_json: bool, body: "Json | None" = None) -> None:
    from nodemanager.cli.client import UnavailableError, path_of

    paths = [f"{path_of('nodes', node_id)}/{lever}" for node_id in dict.fromkeys(node_ids)]
    nodes: list[Json] = []
    for path in paths:
        try:
            nodes.append(node := client.call("POST", path, body))
        except UnavailableError:
            raise
        except CommandError as error:  # one mistyped id must not keep the lever from the others
            say(f"error: {error}", err=True)
        else:
            if not as_json:
                say(printable(f"{node['id']} is {'held' if node['held'] else node['state']}. {node['reason']}"))
    if as_json:
        print_json({"nodes": nodes})
    if len(nodes) < len(paths):
        raise typer.Exit(CommandError.exit_status)
