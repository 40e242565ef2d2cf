"""Keeps a tunnel to each node that needs one, and tells the core how each fares."""

import logging
import math
import os
import resource
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from heapq import nsmallest
from pathlib import Path
from urllib.parse import urlsplit

from nodemanager.actors.tunnels.endpoint import Endpoint
from nodemanager.actors.tunnels.key import TunnelKey
from nodemanager.actors.tunnels.openssh import DEAD_LINK_SECONDS
from nodemanager.actors.tunnels.tunnel import Tunnel, addresses_of
from nodemanager.fleet.events import TunnelChanged
from nodemanager.model.addresses import is_loopback
from nodemanager.model.nodes import Node

log = logging.getLogger("nodemanager")

MOST_TUNNELS = 1000
# A tunnel takes one file and its node's calls another. The other half of the limit is for the rest of the daemon.
FILES_PER_TUNNEL = 4
DIALS_PER_LOOK = 5
CHECK_SECONDS = 1.0
NO_SSH = "ssh is not on the daemon's PATH; install OpenSSH's client"
NO_SOCKET = "the tunnels' socket in /tmp could not be made, or has been deleted; restart with a writable /tmp"
_MADE_UP = "endpoint_url is on loopback, so the node's address is made up, and is never dialled"


class TunnelKeeper:
    """All the tunnels. `look` and `close` are for one thread at a time.

    With a loopback `endpoint_url`, only loopback is dialled.
    """

    def __init__(
        self,
        key: TunnelKey,
        local_socket: Path | None,
        endpoint_url: str | None,
        nodes: Callable[[], Mapping[str, Node]],
        report: Callable[[TunnelChanged], None],
    ) -> None:
        self._key = key
        self._socket = local_socket
        self._only_loopback = _is_on_this_machine(endpoint_url)
        self._nodes = nodes
        self._report = report
        self._endpoint: Endpoint | None = None  # made for the first tunnel
        self._tunnels: dict[str, Tunnel] = {}
        self._told: dict[str, TunnelChanged] = {}
        self._looked_at = self._checked_at = -math.inf

    def problem(self) -> str | None:
        """Why no node at all can be reached, as a clause. Safe from any thread."""
        if self._socket is None or not os.path.exists(self._socket):  # noqa: PTH110 (it never raises)
            return NO_SOCKET
        return self._key.problem if shutil.which("ssh") else NO_SSH

    def look(self, now: float) -> None:
        if now - self._looked_at > DEAD_LINK_SECONDS:  # the machine has slept, and may be on another network
            for tunnel in self._tunnels.values():
                tunnel.start_afresh()
        self._looked_at = now
        nodes = self._nodes()
        self._follow(nodes)
        if now >= self._checked_at + CHECK_SECONDS:
            self._checked_at = now
            self._check_files(nodes)
        self._admit([node for node in nodes.values() if node.id not in self._tunnels])
        for tunnel in self._tunnels.values():
            tunnel.poll(now)
            if tunnel.is_open or tunnel.failure:
                self._tell(TunnelChanged(tunnel.node.id, tunnel.failure))
        due = (tunnel for tunnel in self._tunnels.values() if tunnel.is_due(now))
        for tunnel in nsmallest(DIALS_PER_LOOK, due, key=lambda tunnel: tunnel.dial_at):
            tunnel.dial(now)
        if self._endpoint:
            self._endpoint.watchdog.watch(tunnel.child for tunnel in self._tunnels.values() if tunnel.child)

    def close(self) -> None:
        """End every tunnel. Another `look` would open them again."""
        while self._tunnels:
            self._tunnels.popitem()[1].hang_up()
        endpoint, self._endpoint = self._endpoint, None
        if endpoint:
            endpoint.close()

    def _follow(self, nodes: Mapping[str, Node]) -> None:
        self._told = {node_id: told for node_id, told in self._told.items() if node_id in nodes}
        for node_id, tunnel in list(self._tunnels.items()):
            node = nodes.get(node_id)
            if node is tunnel.node:
                continue
            if node and addresses_of(node, only_loopback=self._only_loopback):
                tunnel.follow(node)
                continue
            self._tunnels.pop(node_id).hang_up()
            if self._endpoint:
                self._endpoint.forget(tunnel.node)

    def _check_files(self, nodes: Mapping[str, Node]) -> None:
        if nodes and not self._key.problem:  # they may be from before node_url was set, when no key is read
            self._key.load()
        if self._socket:
            with suppress(OSError):
                os.utime(self._socket)  # or a cleaner of /tmp would take it for abandoned
        self._key.put_back()
        if self._endpoint and not self._endpoint.is_whole:
            log.warning("The tunnels' folder or watchdog has gone, so every tunnel is opened again.")
            self.close()

    def _admit(self, nodes: list[Node]) -> None:
        """Give each node a tunnel, or say why not. Those that already serve go first, as they can't fall back."""
        if not nodes:
            return
        problem, limit = self.problem(), tunnel_limit()
        for node in sorted(nodes, key=lambda node: node.awaits_first_report):
            cause = problem
            if not addresses_of(node, only_loopback=self._only_loopback):
                cause = _MADE_UP
            elif len(self._tunnels) >= limit:
                cause = f"the daemon has {limit:,} tunnels, the most that it can keep; {_cure_for(limit)}"
            if cause:
                self._tell(TunnelChanged(node.id, cause, final=True))
            elif self._socket and self._key.public:
                self._add(node, self._socket)

    def _add(self, node: Node, local_socket: Path) -> None:
        try:
            self._endpoint = self._endpoint or Endpoint(local_socket, self._key.private)
        except OSError as error:
            self._tell(TunnelChanged(node.id, f"the tunnels' folder can't be made in /tmp ({error.strerror})"))
        else:
            self._tunnels[node.id] = Tunnel(node, self._endpoint, only_loopback=self._only_loopback)

    def _tell(self, event: TunnelChanged) -> None:
        if self._told.get(event.node) != event:
            self._told[event.node] = event
            self._report(event)


def tunnel_limit() -> int:
    """Raise the soft limit on open files as far as tunnels could need, and return how many it allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = MOST_TUNNELS * FILES_PER_TUNNEL
    files = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
    if soft != resource.RLIM_INFINITY and soft < files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return files // FILES_PER_TUNNEL


def _cure_for(limit: int) -> str:
    return "set node_url" if limit == MOST_TUNNELS else "raise its hard limit on open files, or set node_url"


def _is_on_this_machine(url: str | None) -> bool:
    host = urlsplit(url or "").hostname or ""
    return is_loopback(host) or host in ("0.0.0.0", "::") or host.endswith(".localhost")
