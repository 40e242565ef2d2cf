"""The daemon's own SSH key."""

import logging
import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from nodemanager.ssh import make_key, public_half
from nodemanager.store.files import sync_directory

log = logging.getLogger("nodemanager")

KEY_FILE = "tunnel_key"
_KEYGEN_SECONDS = 20


class TunnelKey:
    """A key that is stored in `state_dir`, and also held in memory so that it can be put back. Safe from any thread."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / KEY_FILE
        self._lock = threading.Lock()
        self.private = b""
        self.public: str | None = None
        self.problem: str | None = None  # why there is none, as a clause

    def load(self) -> str | None:
        """Read the key, or make one if there is none. Returns its public half, or None if there is a `problem`."""
        with self._lock:
            if self.public is None:
                self.problem = self._read_or_make()
            return self.public

    def put_back(self) -> None:
        """Store the key again if it has gone. The folder is the store's to make again."""
        if self.public and not os.path.lexists(self._path):
            with suppress(OSError):  # `status` already says why nothing can be stored
                self._store(self.private)
                log.warning("%s had gone, and has been put back.", self._path)

    def _read_or_make(self) -> str | None:
        try:
            with TemporaryDirectory(prefix="nodemanager-key-") as folder:
                copy, is_new = Path(folder, KEY_FILE), not os.path.lexists(self._path)
                if is_new:
                    make_key(copy, _KEYGEN_SECONDS)
                else:  # OpenSSH reads only a private file, with Unix line ends and a last one
                    copy.touch(mode=0o600)
                    copy.write_bytes(b"\n".join([*self._path.read_bytes().splitlines(), b""]))
                public = public_half(copy, _KEYGEN_SECONDS)
                private = copy.read_bytes()
            if is_new:
                self._store(private)
            elif self._path.stat().st_mode & 0o077:
                self._path.chmod(0o600)
        except (subprocess.SubprocessError, ValueError):
            if is_new:
                return "ssh-keygen failed to make the daemon's key"
            return f"{self._path} is not an SSH private key with no passphrase; restore it, or delete it for a new one"
        except OSError as error:
            if error.filename == "ssh-keygen":
                return "ssh-keygen can't be run; install OpenSSH's client"
            return f"the daemon's key, {self._path}, can't be read or stored ({error.strerror})"
        self.private, self.public = private, public
        return None

    def _store(self, private: bytes) -> None:
        draft = self._path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            file.write(private)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path)
        sync_directory(self._path.parent)
