"""What `exec` and `attach` ask of the daemon."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from nodemanager.cli.client.http import Client, ConflictError, UnavailableError
from nodemanager.cli.client.paths import path_of
from nodemanager.cli.errors import CommandError
from nodemanager.cli.exec.plan import Plan
from nodemanager.cli.output import Json
from nodemanager.model.commands import end_of_output

CLIENT_TIMEOUT = "2m"

_RELEASE_PATIENCE_SECONDS = 60.0  # enough for a restart
_EXTEND_WAIT_SECONDS = 1.0


class DaemonCalls:
    def __init__(self, client: Client, public_key: str | None = None) -> None:
        self.client = client
        self._public_key = public_key
        self._away_since: float | None = None

    def get(self, job_id: str) -> Json:
        return self.client.get(path_of("requests", job_id))

    def look(self, ids: Sequence[str]) -> dict[str, Json]:
        """Say that these requests' client lives, and return the documents of those that the daemon knows."""
        answer = self.client.call("POST", "/v1/keepalives", {"requests": list(ids)})
        self._away_since = None
        return {document["id"]: document for document in answer["requests"]}

    def submit(self, plans: Sequence[Plan], ended: Mapping[str, Json]) -> tuple[list[Json], bool]:
        """Make all the requests or none, and say whether any is new. `ended` has the last requests of those ids."""
        common = {"ssh_key": self._public_key, "client_timeout": CLIENT_TIMEOUT}
        rows = [
            {**plan.fields, **common, "id": plan.id} | ({"replaces": old["serial"]} if old else {})
            for plan in plans
            for old in [ended.get(plan.id)]
        ]
        if len(plans) == 1:
            document, is_new = self.client.create("PUT", path_of("requests", plans[0].id), rows[0])
            return [document], is_new
        answer, is_new = self.client.create("POST", "/v1/requests", {"requests": rows})
        return answer["requests"], is_new

    def report(self, request: Json, **command: object) -> None:
        """Tell the daemon how far a command has come. A real node says the same, so a failure here is no loss."""
        with suppress(CommandError):
            self.client.call("PUT", _path(request) + "/command", command, {"serial": request["serial"]})

    def report_cut_short(self, request: Json, output: bytes, *, has_downloads: bool) -> None:
        """Give `logs` the output of a command that has gone with its request."""
        if output and request["state"] == "ended" and request["command"]["state"] != "finished":
            outcome = "interrupted" if request["end_cause"] in ("node_lost", "reclaimed") else "stopped"
            self.report(
                request, state="finished", outcome=outcome, has_downloads=has_downloads, output=end_of_output(output)
            )

    def extend(self, request: Json, time_limit: float) -> None:
        """Ask for a later end. The answer waits for the node, so it is left to the next look to show the outcome."""
        with suppress(CommandError):
            self.client.call("PATCH", _path(request), {"time_limit": time_limit}, wait_seconds=_EXTEND_WAIT_SECONDS)

    def release(self, request: Json) -> Json:
        """End a request. If the daemon is away, all the jobs together wait a minute for it, and not a minute each."""
        while True:
            try:
                return self.client.call("DELETE", _path(request), query={"serial": request["serial"]})
            except ConflictError:  # it has ended, and its id is another's
                return {**request, "state": "ended"}
            except UnavailableError:
                since = self._away_since = self._away_since or time.monotonic()
                if time.monotonic() > since + _RELEASE_PATIENCE_SECONDS:
                    raise
                time.sleep(0.5)

    def kept_output(self, request: Json) -> str:
        with suppress(CommandError):
            return self.client.get(_path(request) + "/logs")["output"] or ""
        return ""


def _path(request: Json) -> str:
    return path_of("requests", request["id"])
