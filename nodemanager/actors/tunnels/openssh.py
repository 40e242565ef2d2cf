"""OpenSSH's command lines, and what its output means."""

import os
import secrets
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from nodemanager.ssh import CONFIG_VARIABLE, HOST_ALIAS, config_flags

ACCOUNT = "nodemanager"
NODE_FOLDER = "/run/nodemanager-tunnel"
OPEN_LINE = "open"  # the node's forced command prints it
CONNECT_SECONDS = 10
ALIVE_SECONDS, ALIVE_COUNT = 5, 2
DEAD_LINK_SECONDS = ALIVE_SECONDS * (ALIVE_COUNT + 1)

# All that is taken from the user's config. The rest could add keys, trusted hosts, forwardings or shared connections.
_DIRECT_OPTIONS = ("hostname", "port", "addressfamily", "bindaddress", "bindinterface", "ipqos")
_PROXY_OPTIONS = ("proxyjump", "proxycommand", "proxyusefdpass")
_OPTIONS = (
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    f"HostKeyAlias={HOST_ALIAS}",
    f"GlobalKnownHostsFile={os.devnull}",
    "CheckHostIP=no",
    "UpdateHostKeys=no",
    "IdentitiesOnly=yes",
    "IdentityAgent=none",
    "PreferredAuthentications=publickey",
    "ExitOnForwardFailure=yes",
    f"ConnectTimeout={CONNECT_SECONDS}",
    f"ServerAliveInterval={ALIVE_SECONDS}",
    f"ServerAliveCountMax={ALIVE_COUNT}",
)
# OpenSSH exits with 255 for every failure, and never translates its messages. The first that matches is the cause.
_CAUSES = (
    ("REMOTE HOST IDENTIFICATION HAS CHANGED", "has a host key other than the node's"),
    (f"host key is known for {HOST_ALIAS} ", "has a host key other than the node's"),
    (f"{ACCOUNT}@{{host}}: Permission denied", "refused the daemon's key"),
    ("port forwarding failed", "refused the tunnel (its sshd must allow remote forwarding of Unix sockets)"),
    ("not responding", "stopped answering"),
    ("host {host} port {port}: Connection refused", "refused the connection (is sshd running?)"),
    ("timed out", "timed out (a security group must let this machine in on port {port})"),
    ("host {host} port {port}: No route to host", "has no route from this machine"),
    ("host {host} port {port}: Network is unreachable", "has no route from this machine"),
    ("closed by remote host", "closed the connection"),
)
_MOST_QUOTED = 200


@dataclass(frozen=True, slots=True)
class Route:
    """How the user's ssh config says to reach an address."""

    address: str
    options: dict[str, str]

    @property
    def host(self) -> str:
        return self.options.get("hostname", self.address)


def read_route(address: str, lines: Iterable[str], *, only_loopback: bool) -> Route:
    """Read the route from what `ssh -G` has printed."""
    # A proxy may be anywhere, so with `only_loopback` it counts only in a config that was named for the daemon.
    may_use_proxy = not only_loopback or os.environ.get(CONFIG_VARIABLE)
    wanted = _DIRECT_OPTIONS + _PROXY_OPTIONS if may_use_proxy else _DIRECT_OPTIONS
    pairs = (line.partition(" ")[::2] for line in lines)
    return Route(address, {name: value for name, value in pairs if name in wanted})


def tunnel_command(route: Route, key_file: Path, known_hosts_file: Path, local_socket: Path) -> list[str]:
    """Return the command that opens a tunnel. Its socket gets a new name, as sshd may still hold a dead link's."""
    name, options = secrets.token_hex(8), dict(route.options)
    if jumps := options.pop("proxyjump", None):
        options["proxycommand"] = _jump_command(jumps)
    settings = [*_OPTIONS, f"IdentityFile={key_file}", f"UserKnownHostsFile={known_hosts_file}"]
    settings += [f"{option}={value}" for option, value in options.items()]
    return [
        *("ssh", "-F", os.devnull, "-T", *(f"-o{setting}" for setting in settings)),
        *("-R", f"{NODE_FOLDER}/{name}.sock:{local_socket}", "--", f"{ACCOUNT}@{route.address}", name),
    ]


def cause_of(route: Route, lines: Sequence[str]) -> str:
    """Why ssh has ended, as a clause that begins with the address."""
    output, names = "\n".join(lines), {"host": route.host, "port": route.options.get("port", "22")}
    for words, cause in _CAUSES:
        if words.format_map(names) in output:
            return f"{route.address} {cause.format_map(names)}"
    if said := quote(lines):
        return f"{route.address} failed ({said})"
    return f"{route.address} closed the connection"


def quote(lines: Sequence[str]) -> str:
    """The end of a program's output, fit to be shown on one line."""
    said = "; ".join([line.strip(" .") for line in lines if line.strip() and line != OPEN_LINE][-3:])
    return "".join(filter(str.isprintable, said))[:_MOST_QUOTED]


def _jump_command(jumps: str) -> str:
    """What ProxyJump stands for. Left to itself, it would keep the user's config from the jump host's ssh too."""
    earlier, _, last = jumps.rpartition(",")
    words = ["ssh", *config_flags(), "-oBatchMode=yes", "-oControlPath=none", *(["-J", earlier] if earlier else [])]
    target = last if last.startswith("ssh://") else f"ssh://{last}"
    return f"{shlex.join(words).replace('%', '%%')} -W '[%h]:%p' {shlex.quote(target).replace('%', '%%')}"
