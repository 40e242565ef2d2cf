"""What the daemon's tunnels and the commands' logins both ask of OpenSSH."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from nodemanager.model.ssh_keys import read_public_key

CONFIG_VARIABLE = "NODEMANAGER_SSH_CONFIG"
# Addresses pass from node to node, so host keys are listed under this name and never under an address.
HOST_ALIAS = "node"


def config_flags() -> list[str]:
    """Return the flags that make ssh read the config which the environment names in place of the user's own."""
    return ["-F", path] if (path := os.environ.get(CONFIG_VARIABLE)) else []


def options_command(user: str, address: str) -> list[str]:
    """Return the command that prints the options which the config has for a login. It connects to nothing."""
    return ["ssh", *config_flags(), "-G", "-T", "-l", user, "--", address]


def known_hosts(host_keys: Iterable[str]) -> str:
    return "".join(f"{HOST_ALIAS} {key}\n" for key in host_keys)


def make_key(path: Path, timeout_seconds: float | None = None) -> None:
    """Make a key pair with no passphrase. Raises OSError or SubprocessError."""
    _keygen(["-q", "-t", "ed25519", "-N", "", "-C", "nodemanager", "-f", str(path)], timeout_seconds)


def public_half(private_key: Path, timeout_seconds: float | None = None) -> str:
    """Return the public half of a key with no passphrase. Raises OSError, SubprocessError or ValueError."""
    return read_public_key(_keygen(["-y", "-P", "", "-f", str(private_key)], timeout_seconds))


def _keygen(arguments: list[str], timeout_seconds: float | None) -> str:
    command = ["ssh-keygen", *arguments]
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True, timeout=timeout_seconds
    ).stdout
