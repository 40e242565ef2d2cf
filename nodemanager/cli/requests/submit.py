"""Submits a request, watches it, and tells its owner what they got."""

import shlex
import time
from contextlib import suppress

from nodemanager.cli.client.http import Client, ConflictError, NotVisibleError, UnavailableError
from nodemanager.cli.client.paths import path_of
from nodemanager.cli.errors import CommandError
from nodemanager.cli.output import Json, printable, say, warn
from nodemanager.cli.requests.identity import Identity, identity_for
from nodemanager.cli.requests.ssh import address_of, ssh_command
from nodemanager.cli.requests.watching import Watcher
from nodemanager.cli.wording import growth, typed, use_so_far
from nodemanager.model.quantities import counted, format_bytes, format_price, format_seconds
from nodemanager.model.throughput import format_throughput

# The size and price are known a moment after the request is accepted, so even without --wait we look for them.
_GLANCE_SECONDS = 1.5


class Asking:
    def __init__(self, client: Client, request_id: str) -> None:
        self._client = client
        self._path = path_of("requests", request_id)
        self._id = request_id
        self._release = typed("release", request_id)
        self._watcher = Watcher(client)

    def submit(self, body: Json, *, any_key: bool, again: bool | None, until_ready: bool) -> Json:
        """Send the request. If this is cut short, the user still learns the id of what may be costing money."""
        stands = "may have been made"
        try:
            document = self._put(body, any_key, again)
            stands = "still stands"
            return self._wait(document) if until_ready else self._glance(document)
        except KeyboardInterrupt:
            say(f"\nRequest {self._id} {stands}. To end it: {self._release}", err=True)
            raise
        except UnavailableError as error:
            if not error.may_have_acted:
                raise
            raise CommandError(f"{error}\nRequest {self._id} {stands}. To end it: {self._release}") from None

    def _put(self, body: Json, any_key: bool, again: bool | None) -> Json:
        """Send the request, in the place of an ended one with its id if that is what the user means.

        A script that repeats itself must not undo a time limit or an operator's work, so by default the very same
        request is made anew only after a release.
        """
        try:
            known = self._put_with_any_key(body) if any_key else self._client.call("PUT", self._path, body)
        except ConflictError as conflict:
            try:
                known = self._client.get(self._path)
            except NotVisibleError:
                raise conflict from None
            if again is False or known["state"] != "ended":
                raise
        else:
            is_meant = known["end_cause"] == "released" if again is None else again
            if not (is_meant and known["state"] == "ended"):
                return known
        document = self._client.call("PUT", self._path, body | {"replaces": known["serial"]})
        say(printable(f"This is a new request, as the last one named {self._id} is over. {known['reason']}"), err=True)
        return document

    def _put_with_any_key(self, body: Json) -> Json:
        """Send a request whose key the user did not choose, so that the key is never why it is refused."""
        try:
            return self._client.call("PUT", self._path, body)
        except ConflictError:  # it may be this very request, made on another machine or with no key
            key = self._client.get(self._path)["ssh_key"]
        others = {name: value for name, value in body.items() if name != "ssh_key"}
        return self._client.call("PUT", self._path, others | ({"ssh_key": key} if key else {}))

    def describe(self, document: Json, identity: Identity | None) -> None:
        lines = {"Request": self._id, "State": f"{document['state']}. {document['reason']}"}
        if document["node"]:
            lines["Node"] = self._node(document["node"])
            lines["Price"] = f"{format_price(document['price'])} for the whole node, with its volumes"
        if speed := format_throughput(document["throughput"]):
            lines["Speed"] = f"{speed}, for the whole node's volumes"
        if most := document["max_scratch_bytes"]:
            lines["Grows"] = f"by itself, from {format_bytes(document['scratch_bytes'])} up to {format_bytes(most)}"
        if growing := growth(document):
            lines["Growth"] = growing
        lines["Ends"] = ending(document)
        if document["state"] == "ready":
            if address_of(document):
                lines["Log in"] = self._login(document, identity)
            lines["Scratch"] = document["scratch_path"] or "none"
            if use := use_so_far(document):
                lines["Uses"] = use
            if paths := document["disk_paths"]:
                lines["Disks"] = ", ".join(f"{name} at {path}" for name, path in paths.items())
        lines["Release"] = self._release
        for label, text in lines.items():
            say(f"{label:<9}{printable(text)}")

    def _login(self, document: Json, identity: Identity | None) -> str:
        user, address = document["user"], str(address_of(document))
        if document["address_is_made_up"]:
            return f"not possible{f' as {user}' if user else ''}: the node is simulated, and its address is made up"
        if user is None:
            return shlex.join(["ssh", address])
        if identity is None or identity.public_key != document["ssh_key"]:
            identity = identity_for(document["ssh_key"])
        if identity is None:
            warn(f"request {self._id} was made with a key that was not found here; give ssh that key with -i")
        return shlex.join(ssh_command(document, identity.file if identity else None))

    def _node(self, node_id: str) -> str:
        with suppress(CommandError):  # a caller may be allowed to make requests but not to view nodes
            node = self._client.get(path_of("nodes", node_id))
            room = f"{counted(node['cores'], 'core')}, {format_bytes(node['scratch_bytes'])} of scratch"
            return f"{node_id}, size {node['size']} ({room})"
        return node_id

    def _glance(self, document: Json) -> Json:
        deadline = time.monotonic() + _GLANCE_SECONDS
        with suppress(CommandError):  # the request is made, whatever happens now
            while document["state"] == "waiting" and time.monotonic() < deadline:
                document = self._watcher.look_again(self._id)
        return document

    def _wait(self, document: Json) -> Json:
        shown = None
        while document["state"] not in ("ready", "ended"):
            progress = f"Request {self._id} is {document['state']}. {document['reason']}"
            if progress != shown:
                say(printable(progress), err=True)
                shown = progress
            document = self._watcher.refresh(document)
        return document


def ending(document: Json) -> str:
    if document["expires_at"]:
        return f"at {document['expires_at']}"
    if document["time_limit"]:
        return f"{format_seconds(document['time_limit'])} after it is ready"
    return "only when it is released"
