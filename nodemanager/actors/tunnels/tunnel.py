"""Opens one node's tunnel, and opens it again whenever it ends."""

import math

from nodemanager.actors.tunnels import openssh
from nodemanager.actors.tunnels.endpoint import Endpoint
from nodemanager.actors.tunnels.processes import Child
from nodemanager.model.addresses import is_loopback
from nodemanager.model.nodes import Node
from nodemanager.ssh import options_command

FIRST_RETRY_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 15.0
OPEN_SECONDS = 45.0  # for the whole of a login, on a node that may be busy
STEADY_SECONDS = 10.0  # a tunnel that has lasted this long is opened again at once


def addresses_of(node: Node, *, only_loopback: bool) -> list[str]:
    """The addresses that may be dialled, in the order to try them."""
    addresses = dict.fromkeys(filter(None, (node.public_address, node.address)))
    return [address for address in addresses if not only_loopback or is_loopback(address)]


class Tunnel:
    """One node's tunnel. An attempt has two processes in turn: one reads the user's ssh config, and one connects."""

    def __init__(self, node: Node, endpoint: Endpoint, *, only_loopback: bool) -> None:
        self.node = node
        self.child: Child | None = None
        self._endpoint = endpoint
        self._only_loopback = only_loopback
        self._addresses = addresses_of(node, only_loopback=only_loopback)  # the first is in use, or is next
        self._route: openssh.Route | None = None
        self._causes: dict[str, str] = {}  # by address, since it was last open
        self._failures = 0
        self.dial_at = self._dialled_at = -math.inf
        self._opened_at: float | None = None

    @property
    def is_open(self) -> bool:
        return self._opened_at is not None

    @property
    def failure(self) -> str | None:
        return ", and ".join(self._causes.values()) or None

    def follow(self, node: Node) -> None:
        """Take the node's latest row. An open tunnel stays for as long as the node has its address."""
        before, self.node = self.node, node
        if _whereabouts(before) == _whereabouts(node):
            return
        in_use, self._addresses = self._addresses[0], addresses_of(node, only_loopback=self._only_loopback)
        if self.is_open and in_use in self._addresses:
            self._addresses.sort(key=lambda address: address != in_use)
        else:
            self._causes.clear()
            self.start_afresh()

    def start_afresh(self) -> None:
        self.hang_up()
        self._failures, self.dial_at = 0, -math.inf

    def is_due(self, now: float) -> bool:
        return self.child is None and now >= self.dial_at

    def dial(self, now: float) -> None:
        self._dialled_at = now
        try:
            self.child = Child(options_command(openssh.ACCOUNT, self._addresses[0]))
        except OSError as error:
            self._fail(now, _cannot_run(error))

    def poll(self, now: float) -> None:
        if self.child is None:
            return
        status = self.child.poll()
        if status is None and self.is_open:
            return
        lines = self.child.lines()
        if status is None:
            if self._route and openssh.OPEN_LINE in lines:
                self._opened_at = now
                self._causes.clear()
            elif now >= self._dialled_at + OPEN_SECONDS:
                self._fail(now, f"{self._addresses[0]} did not open the tunnel in {OPEN_SECONDS:.0f} s")
        elif self._route:
            self._fail(now, openssh.cause_of(self._route, lines))
        elif status == 0:
            self._connect(now, openssh.read_route(self._addresses[0], lines, only_loopback=self._only_loopback))
        else:
            self._fail(now, f"ssh can't read its config ({openssh.quote(lines)})")

    def hang_up(self) -> None:
        if self.child:
            self.child.kill()
        self.child = self._route = self._opened_at = None

    def _connect(self, now: float, route: openssh.Route) -> None:
        self.hang_up()
        if self._only_loopback and not is_loopback(route.host):
            self._fail(now, f"the ssh config turns {route.address} into {route.host}, which is not loopback")
            return
        try:
            self.child, self._route = Child(self._endpoint.command_for(self.node, route)), route
        except OSError as error:
            self._fail(now, _cannot_run(error))

    def _fail(self, now: float, cause: str) -> None:
        was_steady = self._opened_at is not None and now >= self._opened_at + STEADY_SECONDS
        if cause not in self._causes.values():
            self._causes[self._addresses[0]] = cause
        if was_steady:
            self.start_afresh()
            return
        self.hang_up()
        self._failures += 1
        self._addresses.append(self._addresses.pop(0))
        rounds, is_mid_round = divmod(self._failures, len(self._addresses))
        wait = min(FIRST_RETRY_SECONDS * 2 ** min(rounds - 1, 10), LONGEST_RETRY_SECONDS)
        self.dial_at = now if is_mid_round else now + wait


def _whereabouts(node: Node) -> tuple[object, ...]:
    return node.public_address, node.address, node.host_keys


def _cannot_run(error: OSError) -> str:
    return f"ssh can't be started ({error.strerror})"
