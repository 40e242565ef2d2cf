"""Waits for nodes to let go of released leases.

A node learns of a release only when it checks in. If the daemon stops before that, the lease keeps the node up.
"""

import time
from contextlib import suppress

from nodemanager.cli.client.http import Client
from nodemanager.cli.client.paths import path_of
from nodemanager.cli.errors import CommandError
from nodemanager.cli.output import Json, printable, say, warn
from nodemanager.model.quantities import counted
from nodemanager.model.reports import CHECK_IN_SECONDS

_LOOK_SECONDS = 0.2
_SLACK_SECONDS = 2.0  # for the node to act on what it hears


def wait_for_nodes(client: Client, released: list[Json]) -> list[Json]:
    """Wait for at most two check-ins in all, warn of each lease that is still held, and return the latest documents."""
    latest = {document["id"]: document for document in released}
    if not (held := _still_held(latest)):
        return released
    say(f"Waiting for {counted(len({document['node'] for document in held}), 'node')} to hear of it.", err=True)
    interval = max(document["check_in_seconds"] or CHECK_IN_SECONDS for document in held)
    deadline = time.monotonic() + 2 * interval + _SLACK_SECONDS
    try:
        while held and time.monotonic() < deadline:
            time.sleep(_LOOK_SECONDS)
            with suppress(CommandError):  # they are released whatever happens now, and the daemon may be restarting
                for document in held:
                    latest[document["id"]] = client.get(path_of("requests", document["id"]))
            held = _still_held(latest)
    finally:
        for document in _still_held(latest):
            warn(printable(_unheard(document)))
    return list(latest.values())


def _still_held(documents: dict[str, Json]) -> list[Json]:
    return [document for document in documents.values() if document["releasing"]]


def _unheard(document: Json) -> str:
    until = "until the request's old time limit has passed" if document["time_limit"] else "for ever"
    return (
        f"{document['id']} is released, but {document['node']} has not confirmed it. Keep the daemon running until it "
        f"has, or the node may bill {until}. The same command again shows whether it has."
    )
