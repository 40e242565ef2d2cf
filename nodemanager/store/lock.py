"""One process at a time owns a state directory."""

import fcntl
from pathlib import Path
from typing import IO

from nodemanager.fleet.engine import StoreError


class LockedError(StoreError):
    """Another process has the state."""


def lock_directory(directory: Path) -> IO[str]:
    """The lock lasts until the file is closed, or the process ends in any way."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = (directory / "lock").open("a+")
    except OSError as error:
        raise StoreError(f"can't use state_dir {directory}: {error.strerror}") from None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        file.close()
        raise LockedError(f"another nodemanager is already running: it has locked the state in {directory}") from None
    return file
