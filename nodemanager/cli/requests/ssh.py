"""The SSH options that reach a request's node as its user, and trust only that node's host keys."""

import hashlib
import os
import tempfile
from pathlib import Path

from nodemanager.cli.output import Json
from nodemanager.cli.user_folders import cache_folder
from nodemanager.model.ssh_keys import readable_keys
from nodemanager.ssh import HOST_ALIAS, known_hosts


def address_of(request: Json) -> str | None:
    address: str | None = request["public_address"] or request["address"]
    return address


def ssh_command(request: Json, identity_file: Path | None) -> list[str]:
    """Return the command that logs in to a ready request that has a user. The caller checks that its node is real."""
    return ["ssh", *ssh_options(request, identity_file), f"{request['user']}@{address_of(request)}"]


def ssh_options(request: Json, identity_file: Path | None) -> list[str]:
    """Return the options for `ssh`, `scp` or `sftp`. If no host key is known, ssh asks the user."""
    options: dict[str, str] = {}
    if identity_file:
        options |= {"IdentityFile": _as_option(identity_file), "IdentitiesOnly": "yes"}
    if host_keys := readable_keys(request["host_keys"]):
        options |= {
            "UserKnownHostsFile": _as_option(_known_hosts_file(host_keys)),
            "GlobalKnownHostsFile": os.devnull,
            "HostKeyAlias": HOST_ALIAS,
            "StrictHostKeyChecking": "yes",
        }
    else:
        options["StrictHostKeyChecking"] = "ask"  # the user's config may say to trust any new host
    return [word for name, value in options.items() for word in ("-o", f"{name}={value}")]


def _known_hosts_file(host_keys: tuple[str, ...]) -> Path:
    """Write a file that has these keys alone. It is named by its content, so a node's requests share one."""
    text = known_hosts(host_keys)
    path = cache_folder() / "known-hosts" / hashlib.sha256(text.encode()).hexdigest()[:16]
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return _write_new_file(text, path.parent).replace(path)
    except OSError:  # the home can't be written
        return _write_new_file(text, None)


def _write_new_file(text: str, folder: Path | None) -> Path:
    with tempfile.NamedTemporaryFile("w", prefix="nodemanager-known-hosts-", dir=folder, delete=False) as file:
        file.write(text)
    return Path(file.name)


def _as_option(path: Path) -> str:
    """Write a path as ssh reads one: it expands `%`, and splits at spaces that are not quoted."""
    text = str(path).replace("%", "%%").replace("\\", "\\\\").replace('"', '\\"')
    return f'"{text}"' if any(mark in text for mark in " \t'#=") else text
