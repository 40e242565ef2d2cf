"""Finds, or makes, the SSH key that a request is sent with. The files in ~/.ssh are only read."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nodemanager.cli.errors import InputError
from nodemanager.cli.output import warn
from nodemanager.cli.user_folders import data_folder, home
from nodemanager.config.syntax.text import FileError, read_text
from nodemanager.model.ssh_keys import read_public_key
from nodemanager.ssh import make_key, public_half

# Keys that need no touch of a hardware token come first.
_USUAL_NAMES = ("id_ed25519", "id_ecdsa", "id_rsa", "id_ed25519_sk", "id_ecdsa_sk")


@dataclass(frozen=True, slots=True)
class Identity:
    public_key: str  # `TYPE BASE64`
    file: Path  # for `ssh -i`: the private key, or the public one if only an agent has the other


def named_identity(path: Path) -> Identity:
    """Read the key pair of which `path` is either half."""
    try:
        return _read(path.absolute())
    except (FileError, ValueError) as error:
        raise InputError(f"--ssh-key: {path} {error}") from None


def default_identity() -> Identity | None:
    """Return the user's usual key, or else nodemanager's own, which is made on first use. Warns if there is none."""
    if identity := next(_known_identities(), None):
        return identity
    try:
        _make_own_key()
        return _read(_own_key())
    except subprocess.CalledProcessError as error:
        cause = f"ssh-keygen failed: {error.stderr.strip()}"
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}"
    except (FileError, ValueError) as error:
        cause = f"{_own_key()} {error}"
    warn(f"no SSH key was found or could be made ({cause}), so the request gets no user of its own")
    return None


def identity_for(public_key: str) -> Identity | None:
    """Find the identity on this machine that a request was made with."""
    return next((identity for identity in _known_identities() if identity.public_key == public_key), None)


def _known_identities() -> Iterator[Identity]:
    for path in (*(home() / ".ssh" / name for name in _USUAL_NAMES), _own_key()):
        with suppress(OSError, FileError, ValueError):
            if path.is_file():
                yield _read(path)


def _read(path: Path) -> Identity:
    text = read_text(path)
    if "PRIVATE KEY" not in text:
        private = path.with_suffix("")
        return Identity(read_public_key(text), private if private.is_file() else path)
    public = path.with_name(f"{path.name}.pub")
    if public.is_file():
        return Identity(read_public_key(read_text(public)), path)
    try:
        return Identity(public_half(path), path)
    except (OSError, subprocess.CalledProcessError):
        raise ValueError(f"is a private key that ssh-keygen can't open, and has no {public.name} beside it") from None


def _own_key() -> Path:
    return data_folder() / "ssh" / "id_ed25519"


def _make_own_key() -> None:
    """Make both halves and move them into place at once, so that commands run side by side agree on one key."""
    key = _own_key()
    data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data_folder()) as draft:
        make_key(Path(draft, key.name))
        try:
            Path(draft).rename(key.parent)
        except OSError:
            if not key.exists():
                raise
