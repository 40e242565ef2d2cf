"""A request's directory on its node, reached through one shared OpenSSH connection."""

import os
import shlex
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

from nodemanager.cli.exec.workdir import ConnectionLostError, LoginRefusedError, Workdir, last_words
from nodemanager.cli.output import Json
from nodemanager.cli.requests.ssh import ssh_options
from nodemanager.ssh import config_flags, options_command

CONNECT_SECONDS = 10
ALIVE_SECONDS, ALIVE_COUNT = 5, 4  # a silent link is given up after 25 s

SSH_FAILED = 255
_ENDING_SECONDS = 1
_OPEN_LINE = b"open\n"
# These come before the user's config, which still decides the route.
_MASTER_OPTIONS = (
    "ControlMaster=yes",
    "ControlPersist=no",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "PreferredAuthentications=publickey",
    "NoHostAuthenticationForLocalhost=no",
    "VerifyHostKeyDNS=no",
    "UpdateHostKeys=no",
    "CheckHostIP=no",
    "LogLevel=INFO",
    "PermitLocalCommand=yes",
    "LocalCommand=echo open",  # ssh runs it once it has logged in and the control socket listens
)
# The master stays in the terminal's foreground, where it can ask for a passphrase, but ignores Ctrl-C. It is ended
# when its stdin closes, which happens however the client dies.
_TIED_TO_STDIN = """
trap '' INT
exec 3<&0 </dev/null
(trap '' HUP TERM; read -r _ <&3; kill $$; rm -rf "$0") >/dev/null 2>&1 &
exec "$@" 3<&-
"""
# OpenSSH never translates its messages.
_WRONG_HOST = b"Host key verification failed"
_WRONG_KEY = b"Permission denied ("


class SshWorkdir(Workdir):
    is_local = False

    def __init__(self, request: Json, addresses: list[str], identity_file: Path | None) -> None:
        self.path = request["scratch_path"] or "."
        self._request = request
        self._addresses = addresses
        self._identity_file = identity_file
        self._master: _Master | None = None
        self._is_closed = False  # another thread may close it between the attempts at two addresses
        self._connecting = threading.Lock()

    def command(self, words: list[str], *, terminal: bool = False) -> list[str]:
        with self._connecting:
            master = self._master if self._master and self._master.is_running() else self._connect()
        # If the master has just gone, ssh would log in by itself, with none of its options. The proxy prevents that.
        shared = ["-F", os.devnull, "-S", master.socket, "-oProxyCommand=false", "-oLogLevel=ERROR"]
        line = f"cd {shlex.quote(self.path)} && exec {shlex.join(words)}"
        return ["ssh", *shared, "-t" if terminal else "-T", "--", master.address, line]

    def check_connection(self, returncode: int) -> None:
        if returncode == SSH_FAILED:
            if self._master:
                self._master.let_end()
            raise ConnectionLostError(f"the connection to {self._request['node']} was lost")

    def is_connected(self) -> bool:
        if self._master:
            self._master.let_end()
        return bool(self._master and self._master.is_running())

    def close(self) -> None:
        self._is_closed = True
        if self._master:
            self._master.close()

    def discard(self) -> None:
        self.close()

    def _connect(self) -> "_Master":
        self.close()
        self._is_closed = False
        options = [*ssh_options(self._request, self._identity_file), "-l", self._request["user"]]
        failures: dict[str, bytes] = {}
        for address in self._in_order():
            with tempfile.TemporaryFile() as log:
                master = self._master = _Master(address, options, log)
                master.wait_until_open()
                if master.has_opened:
                    return master
                log.seek(0)
                failures[address] = log.read()
            if self._is_closed or _WRONG_KEY in failures[address]:
                break
        causes = ", and ".join(_cause(address, said) for address, said in failures.items())
        # A private address may be another machine's on the user's own network, so one wrong host proves nothing.
        refused = _WRONG_KEY in b"".join(failures.values()) or all(_WRONG_HOST in said for said in failures.values())
        raise (LoginRefusedError if refused else ConnectionLostError)(
            f"can't log in to {self._request['node']}: {causes}"
        )

    def _in_order(self) -> list[str]:
        """Put first the address that was last used, or else one that the user's config has a proxy for."""
        if len(self._addresses) == 1:
            return self._addresses
        if self._master and self._master.has_opened:
            used = self._master.address
            return sorted(self._addresses, key=lambda address: address != used)
        return sorted(self._addresses, key=lambda address: not _has_proxy(self._request["user"], address))


class _Master:
    """The ssh process that holds a connection."""

    def __init__(self, address: str, options: list[str], log: IO[bytes]) -> None:
        self.address = address
        self.has_opened = False
        # A socket's path holds about 100 bytes, which TMPDIR alone may exceed.
        folder = tempfile.mkdtemp(prefix="nodemanager-ssh-", dir="/tmp")
        self.socket = f"{folder}/socket"
        timing = (
            f"ConnectTimeout={CONNECT_SECONDS}",
            f"ServerAliveInterval={ALIVE_SECONDS}",
            f"ServerAliveCountMax={ALIVE_COUNT}",
        )
        settings = [f"-o{option}" for option in (*_MASTER_OPTIONS, *timing)]
        ssh = ["ssh", *config_flags(), "-N", "-T", "-a", "-x", "-S", self.socket, *settings, *options, "--", address]
        self._process = subprocess.Popen(
            ["sh", "-c", _TIED_TO_STDIN, folder, *ssh], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
        )

    def wait_until_open(self) -> None:
        """Wait until it has logged in or has ended."""
        assert self._process.stdout
        try:
            with self._process.stdout as lines:
                self.has_opened = _OPEN_LINE in lines
        finally:
            if not self.has_opened:
                self.close()

    def is_running(self) -> bool:
        return self._process.poll() is None

    def let_end(self) -> None:
        """A master ends its sessions before itself. Wait for that, so that the next script does not try to use it."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_ENDING_SECONDS)
            self.close()

    def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        self._process.wait()


def _has_proxy(user: str, address: str) -> bool:
    command = options_command(user, address)
    options = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False).stdout
    return b"\nproxyjump " in options or b"\nproxycommand " in options


def _cause(address: str, said: bytes) -> str:
    if _WRONG_HOST in said and b" for node " in said:
        return f"{address} has a host key other than the node's"
    hint = " (a security group must let this machine in, or your ssh config name a ProxyJump)" * (b"timed out" in said)
    return f"{address} failed: {last_words(said) or 'ssh gave no reason'}{hint}"
