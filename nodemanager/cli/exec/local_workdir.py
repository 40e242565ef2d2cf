"""The directory of a request whose node is simulated: a temporary one on this machine."""

import hashlib
import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from nodemanager.cli.errors import CommandError
from nodemanager.cli.exec.workdir import Workdir
from nodemanager.cli.output import Json

# The record of a directory's command is beside it, with this added to the name.
RECORD_SUFFIX = ".command"


class LocalWorkdir(Workdir):
    """A directory that is named for its request, so that a later command finds it and a reused id gets a new one."""

    is_local = True

    def __init__(self, request: Json) -> None:
        identity = ascii([request["id"], request["node"], request["created_at"], request.get("serial")])
        self.path = str(_own_folder() / hashlib.sha256(identity.encode()).hexdigest()[:16])
        Path(self.path).mkdir(exist_ok=True)

    def command(self, words: list[str], *, terminal: bool = False) -> list[str]:
        return ["sh", "-c", 'cd "$0" && export TMPDIR="$0" && exec "$@"', self.path, *words]

    def check_connection(self, returncode: int) -> None:
        """There is no connection to lose."""

    def is_connected(self) -> bool:
        return True

    def close(self) -> None:
        """There is no connection to close."""

    def discard(self) -> None:
        # Losing its record ends a command that still runs. Its supervisor could write there during a plain removal.
        discarded = Path(self.path + ".discarded")
        with suppress(OSError):
            Path(self.path + RECORD_SUFFIX).rename(discarded)
        shutil.rmtree(discarded, ignore_errors=True)
        shutil.rmtree(self.path, ignore_errors=True)


def _own_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"nodemanager-local-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise CommandError(f"{folder} is not a folder that only you can use; remove it, or set TMPDIR")
    return folder
