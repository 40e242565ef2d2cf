"""Fetches files from a request's directory as a tar stream. It writes only what was asked for, and no links."""

import filecmp
import os
import secrets
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from nodemanager.cli.errors import CommandError, InputError
from nodemanager.cli.exec.patterns import Parts, Pattern, find_matches, is_users, list_paths, parts_of, path_list
from nodemanager.cli.exec.workdir import OWN_PREFIX, OnProgress, Workdir, last_words

_CHUNK_BYTES = 64 << 10
# Marks each path with + if it is a file or folder, or a link to one, and otherwise with -. `find -L` would fail at a
# circular link, so links are followed here, except one to a folder that holds it.
_LIST = r"""
list() {
    find "$@" \( -type f -o -type d \) -exec printf '+%s\0' {} + -o -exec bash --norc -c 'follow "$@"' bash {} +
}
follow() {
    for link; do
        if [[ -f $link ]]; then printf '+%s\0' "$link"
        elif [[ -d $link ]] && ! is_circular "$link"; then list "$link/." || return 1
        else printf '\055%s\0' "$link"; fi
    done
}
is_circular() {
    local above=$1 target=$(cd -P "$1" && echo "${PWD%/}/")
    while [[ $target && $above == */* ]]; do
        above=${above%/*}
        [[ $(cd -P "$above" && echo "$PWD/") != "$target"* ]] || return 0
    done
    return 1
}
export -f list follow is_circular
xargs -0 bash --norc -c 'list "$@"' bash
"""
# A Mac's tar would add a file of attributes for each.
_PACK = "COPYFILE_DISABLE=1 tar -c -h -b 128 -f - --no-recursion --null -T -"


@dataclass(frozen=True, slots=True)
class Fetched:
    files: list[str]  # as paths within the folder
    size_bytes: int
    unmatched: list[str]  # the patterns that matched nothing
    skipped: list[str]  # what holds no data: broken or circular links, sockets and the like
    modified_at: dict[str, float]  # when each file was last written on the node


class Download:
    """What some patterns match, to be put in a folder. A match keeps its path, unless `place` gives another."""

    def __init__(self, patterns: Sequence[str], folder: Path, place: Callable[[Parts], Parts] = tuple) -> None:
        self._patterns = [Pattern(text) for text in patterns]
        self._folder = Path(os.path.realpath(folder))
        self._place = place
        self._source: Workdir | None = None
        self._sizes: dict[Parts, int] = {}  # of the files that have arrived from that source
        self._modified_at: dict[str, float] = {}
        self._inodes: dict[int, Parts] = {}  # of the same files
        for pattern in self._patterns:
            self._check_way(pattern)

    def fetch(self, workdir: Workdir, progress: OnProgress | None = None) -> Fetched:
        """Download. After a lost connection, a second call fetches only the files that have not arrived."""
        if workdir is not self._source:
            self._source, self._sizes = workdir, {}
        matches = find_matches(workdir, self._patterns) if self._patterns else {}
        targets, skipped = self._plan(workdir, {path for paths in matches.values() for path in paths})
        if wanted := {path: target for path, target in targets.items() if target not in self._sizes}:
            self._receive(workdir, wanted, progress or (lambda _: None))
        unmatched = [text for text, paths in matches.items() if not paths]
        files = ["/".join(path) for path in sorted(self._sizes)]
        return Fetched(files, sum(self._sizes.values()), unmatched, skipped, self._modified_at)

    def _check_way(self, pattern: Pattern) -> None:
        """Refuse now what would otherwise fail only once the job has run."""
        way = self._folder.joinpath(*(pattern.fixed if self._place is tuple else ()))
        if way != self._folder and not pattern.has_wildcards and not way.is_dir():
            way = way.parent  # a file of that name is replaced
        nearest = next(path for path in (way, *way.parents) if os.path.lexists(path))
        if not self._folder.is_relative_to(nearest) and not self._holds(nearest):
            raise InputError(f"can't download {pattern.text}: {self._leads_out(nearest)}; choose another with --to")
        if not nearest.is_dir():
            raise InputError(f"can't download {pattern.text}: {nearest} is not a folder")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"can't download {pattern.text}: {nearest} can't be written")

    def _plan(self, workdir: Workdir, matches: set[Parts]) -> tuple[dict[Parts, Parts], list[str]]:
        """Return where each file and folder goes, and what is skipped."""
        roots = {path: self._place(path) for path in matches if _root_of(path, matches) == path}
        if len(set(roots.values())) < len(roots):
            raise CommandError("two of the files to download would get the same name")
        targets, skipped = {}, []
        for line in list_paths(workdir, _LIST, roots) if roots else ():
            path = parts_of(line[1:])
            if (root := _root_of(path, matches)) is None or not is_users(path):
                continue
            if line[0] == "+":
                targets[path] = roots[root] + path[len(root) :]
            else:
                skipped.append("/".join(path))
        return targets, sorted(skipped)

    def _receive(self, workdir: Workdir, wanted: dict[Parts, Parts], progress: OnProgress) -> None:
        with tempfile.TemporaryFile() as names, tempfile.TemporaryFile() as said:
            names.write(path_list(sorted(wanted)))
            names.seek(0)
            with workdir.popen(_PACK, stdin=names, stdout=subprocess.PIPE, stderr=said) as process:
                assert process.stdout
                try:
                    missing = self._unpack(process.stdout, wanted, progress)
                    while process.stdout.read(_CHUNK_BYTES):
                        pass
                except BaseException:
                    process.kill()
                    raise
            workdir.check_connection(process.returncode)
            if process.returncode or missing:
                self._sizes.clear()  # one of them may have changed while it was read
                said.seek(0)
                raise CommandError(f"the download failed: {last_words(said.read()) or 'some files did not arrive'}")

    def _unpack(self, stream: IO[bytes], wanted: dict[Parts, Parts], progress: OnProgress) -> set[Parts]:
        """Write the archive's files, and return those that it lacked."""
        missing, done = set(wanted), sum(self._sizes.values())

        def count(size: int) -> None:
            nonlocal done
            done += size
            progress(done)

        try:
            with tarfile.open(fileobj=stream, mode="r|", bufsize=_CHUNK_BYTES) as archive:
                for member in archive:
                    path = parts_of(member.name)
                    if path not in missing:
                        raise CommandError(f"the node sent {member.name}, which was not asked for")
                    if member.isdir():
                        self._make_folder(wanted[path])
                    elif member.isreg() and (data := archive.extractfile(member)):
                        self._write(wanted[path], data, member.mode, count)
                    elif member.islnk() and (first := wanted.get(parts_of(member.linkname), ())) in self._sizes:
                        with self._folder.joinpath(*first).open("rb") as data:  # tar sends a file's bytes only once
                            self._write(wanted[path], data, member.mode, count)
                    else:
                        raise CommandError(f"the node sent {member.name}, which is neither a file nor a folder")
                    self._modified_at["/".join(wanted[path])] = member.mtime
                    missing.remove(path)
        except tarfile.TarError:
            pass  # the stream was cut short, and the script's status says why
        return missing

    def _write(self, target: Parts, data: IO[bytes], mode: int, count: OnProgress) -> None:
        draft = self._make_folder(target[:-1]) / f"{OWN_PREFIX}-part-{secrets.token_hex(8)}"
        try:
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode & 0o777 | 0o400)) as file:
                while chunk := data.read(_CHUNK_BYTES):
                    count(file.write(chunk))
                size = file.tell()
            self._move_into_place(draft, target)
        except OSError as error:
            raise CommandError(f"can't write {draft.with_name(target[-1])}: {error.strerror}") from None
        finally:
            draft.unlink(missing_ok=True)
        self._sizes[target] = size

    def _move_into_place(self, draft: Path, target: Parts) -> None:
        """Give a file its name, unless that leads to another download: by a link, or on a disk that ignores case."""
        path = draft.with_name(target[-1])
        other = self._inodes.get(path.lstat().st_ino) if path.exists() else None
        if other and other in self._sizes and path.samefile(self._folder.joinpath(*other)):
            if not filecmp.cmp(draft, path, shallow=False):
                raise CommandError(f"{'/'.join(other)} and {'/'.join(target)} differ, but would be one file here")
            return
        self._inodes[draft.stat().st_ino] = target
        draft.replace(path)

    def _make_folder(self, target: Parts) -> Path:
        path = self._folder.joinpath(*target)
        if not self._holds(path):
            raise CommandError(f"the download failed: {self._leads_out(path)}")
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise CommandError(f"can't make the folder {path}: {error.strerror}") from None
        return path

    def _holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._folder)

    def _leads_out(self, path: Path) -> str:
        return f"a link leads from {path} to {os.path.realpath(path)}, and downloads stay within {self._folder}"


def _root_of(path: Parts, matches: set[Parts]) -> Parts | None:
    """Return the outermost match that is this path or holds it."""
    return next((path[:length] for length in range(len(path) + 1) if path[:length] in matches), None)
