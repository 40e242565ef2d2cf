"""Rereads the config when it, or a file that it names, changes. A bad one leaves the last good one in force."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from nodemanager.actors.base import Actor
from nodemanager.actors.clock import Clock
from nodemanager.actors.messages import Tick
from nodemanager.config.errors import ConfigError
from nodemanager.fleet.events import ConfigRejected, Fact, Reconfigured
from nodemanager.loading import Loaded
from nodemanager.model.cloud import CloudError

log = logging.getLogger("nodemanager")

# A file is read only once it has been the same at two looks, so that one still being written is left alone.
LOOK_SECONDS = 0.5
CLOUD_RETRY_SECONDS = 30.0

Stamps = dict[Path, tuple[int, int, int] | None]


@dataclass(frozen=True, slots=True)
class Reread:
    pass


class ConfigActor(Actor):
    def __init__(
        self,
        on_death: Callable[[Actor, BaseException], None],
        load: Callable[[], Loaded],
        read_as: Stamps,
        clock: Clock,
        report: Callable[[Fact], None],
    ) -> None:
        super().__init__(on_death)
        self._load = load
        self._clock = clock
        self._report = report
        self._read_as = self._last_seen = read_as
        self._look_at = 0.0
        self._retry_at: float | None = None

    def on_receive(self, message: Tick | Reread) -> None:
        now = self._clock.now()
        if isinstance(message, Reread) or (self._retry_at is not None and now >= self._retry_at):
            self._reread()
        elif now >= self._look_at:
            self._look_at = now + LOOK_SECONDS
            before, self._last_seen = self._last_seen, stamps_of(self._read_as)
            if before == self._last_seen != self._read_as:
                self._reread()

    def _reread(self) -> None:
        self._read_as, self._retry_at = stamps_of(self._read_as), None
        try:
            loaded = self._load()
        except ConfigError as error:
            self._report(ConfigRejected(str(error)))
        except CloudError as error:
            self._retry_at = self._clock.now() + CLOUD_RETRY_SECONDS
            self._report(ConfigRejected(f"the cloud could not be asked about it ({error})"))
        else:
            self._read_as = {
                path: self._read_as.get(path, stamp) for path, stamp in stamps_of(loaded.config.files).items()
            }
            for warning in loaded.warnings:
                log.warning("%s", warning)
            self._report(Reconfigured(loaded.setup))


def stamps_of(paths: Iterable[Path]) -> Stamps:
    return {path: _stamp(path) for path in paths}


def _stamp(path: Path) -> tuple[int, int, int] | None:
    """The inode is in it because many editors save by renaming a new file over the old."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
