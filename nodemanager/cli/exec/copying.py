"""What `nodemanager cp` makes of its arguments, which are read as scp reads them."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nodemanager.cli.errors import CommandError, InputError
from nodemanager.cli.exec.downloads import Download
from nodemanager.cli.exec.patterns import parts_of
from nodemanager.cli.exec.upload_tree import last_name
from nodemanager.cli.exec.uploads import Upload
from nodemanager.cli.exec.workdir import Workdir
from nodemanager.cli.output import warn

# ID:PATH, or [ID]:PATH for an id that holds a colon. No id holds a slash, so ./a:b is a file.
_REMOTE = re.compile(r"(?:\[([^/]+?)\]|([^/:]+)):(.*)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Copy:
    request_id: str
    sources: list[str]
    destination: str
    is_upload: bool

    @classmethod
    def of(cls, paths: Sequence[str]) -> "Copy":
        found = [_REMOTE.fullmatch(path) for path in paths]
        ids = [match and (match[1] or match[2]) for match in found]
        *sources, destination = [match[3] if match else path for match, path in zip(found, paths, strict=True)]
        if len(set(ids[:-1])) != 1 or bool(ids[0]) == bool(ids[-1]):
            raise InputError("copy either PATH... ID:PATH or ID:PATH... PATH; write a file with a colon as ./a:b")
        return cls(str(ids[0] or ids[-1]), sources, destination, is_upload=bool(ids[-1]))

    def run(self, workdir: Workdir) -> tuple[int, int]:
        """Return how many files and bytes were copied."""
        return self._upload(workdir) if self.is_upload else self._download(workdir)

    def _upload(self, workdir: Workdir) -> tuple[int, int]:
        path = _within(workdir, self.destination)
        into = self._names_a_folder or workdir.run("[[ -d $1 ]]", path).returncode == 0
        upload = Upload(self.sources, lambda source: parts_of(path) + (_name_of(source) if into else ()))
        upload.send(workdir)
        return upload.file_count, upload.size_bytes

    def _download(self, workdir: Workdir) -> tuple[int, int]:
        patterns, path = [_within(workdir, source) for source in self.sources], Path(self.destination)
        if self._names_a_folder or path.is_dir() or glob.has_magic(patterns[0]):
            download = Download(patterns, path, lambda match: match[-1:])
        else:
            download = Download(patterns, path.parent, lambda _: (path.name,))
        fetched = download.fetch(workdir)
        for name in fetched.skipped:
            warn(f"{name} was not copied, as it is a broken or circular link or a special file")
        if fetched.unmatched:
            raise CommandError(f"request {self.request_id} has nothing that matches {', '.join(fetched.unmatched)}")
        return len(fetched.files), fetched.size_bytes

    @property
    def _names_a_folder(self) -> bool:
        return len(self.sources) > 1 or self.destination.endswith("/")


def _name_of(source: str) -> tuple[str, ...]:
    """Return the name that a source gets in a folder. As with cp, `reads/.` stands for what it holds."""
    return () if source.rpartition("/")[2] == "." else last_name(source)


def _within(workdir: Workdir, path: str) -> str:
    """Return a path on the node as a relative one. The request's directory is its user's home."""
    for directory in (workdir.path, "~"):
        if f"{path}/".startswith(f"{directory}/"):
            return path.removeprefix(directory).lstrip("/") or "."
    if path.startswith("/") or ".." in parts_of(path):
        raise InputError(f"{path} is not within the request's directory, {workdir.path}")
    return path or "."
