"""Sends files to a request's directory as a tar stream. Every image has tar, and not all have rsync."""

import hashlib
import os
import secrets
import stat
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from nodemanager.cli.errors import CommandError
from nodemanager.cli.exec.patterns import Parts, parts_of, path_list
from nodemanager.cli.exec.upload_tree import read_tree, same_place
from nodemanager.cli.exec.workdir import OWN_PREFIX, OnProgress, Workdir, last_words

# Less than this is sent again sooner than the node is asked what it has.
RESUME_BYTES = 8 << 20

_CHUNK_BYTES = 256 << 10
# The node may not know yet that a connection was cut, and bytes that arrive late must not overwrite a later attempt's.
# So each writer leaves a mark with its process id, which begins with $1, and each script first ends any such writer.
_PRELUDE = """
marks=$1; shift
for mark in "$marks".*; do
    [[ -e $mark ]] || continue
    for _ in {1..100}; do kill -9 "${mark##*.}" 2>/dev/null || break; sleep 0.05; done
    rm -f "$mark"
done
write() {
    "$@" <&0 &
    : >"$marks.$!"
    wait $!; set -- $?
    rm -f "$marks.$!"
    return "$1"
}
"""
_UNPACK = _PRELUDE + "write tar -x -p --no-same-owner -b 256 -f -"
_SURVEY = _PRELUDE + r"xargs -0 stat --printf '%s %Y %f %n\0'"
_DIGEST = 'head -c "$2" "$1" | sha256sum'
_COMPLETE = (
    _PRELUDE
    + """chmod u+w "$1" && write dd of="$1" bs=256K seek="$2" oflag=seek_bytes conv=notrunc status=none &&
[[ $(stat -c %s "$1") == "$3" ]] && touch -d "@$4" "$1" && chmod "$5" "$1" """
)


class _Stamp(NamedTuple):
    """What shows, as it does for rsync, that a file need not be sent again."""

    size_bytes: int
    modified_at: int
    mode: int


class Upload:
    """Files and folders, checked at once.

    `place` says where in a request's directory each of the paths goes. `without` is a folder to leave out of them.
    """

    def __init__(
        self, paths: Sequence[str], place: Callable[[str], Parts] = same_place, without: Path | None = None
    ) -> None:
        self._tree = read_tree(paths, place, without)
        self._marks = f"{OWN_PREFIX}-upload-{secrets.token_hex(8)}"
        self.size_bytes = sum(entry.size_bytes for entry in self._tree.values())
        self.file_count = sum(not entry.is_folder for entry in self._tree.values())

    def has(self, path: str) -> bool:
        """Whether it puts something at this path in a request's directory."""
        return parts_of(path) in self._tree

    def written_between(self, start: float, end: float) -> list[Path]:
        files = (entry for entry in self._tree.values() if not entry.is_folder)
        return [entry.source for entry in files if start < entry.modified_at <= end]

    def send(self, workdir: Workdir, progress: OnProgress | None = None) -> None:
        """Upload. A large upload that was cut short goes on from where it was, even within a file."""
        done = 0

        def count(size: int) -> None:
            nonlocal done
            done += size
            if progress:
                progress(done)

        try:
            there = self._survey(workdir) if self.size_bytes >= RESUME_BYTES and not workdir.is_local else {}
            whole = {target for target, stamp in there.items() if self._complete(workdir, target, stamp, count)}
            if rest := [target for target in self._tree if target not in whole]:
                self._pipe(workdir, self._archive(rest, count), _UNPACK)
        except OSError as error:
            raise CommandError(f"the upload failed: {error}") from None

    def _survey(self, workdir: Workdir) -> dict[Parts, _Stamp]:
        """Return the files that the node has already."""
        files = {target for target, entry in self._tree.items() if not entry.is_folder}
        there = {}
        for line in os.fsdecode(workdir.run(_SURVEY, self._marks, stdin=path_list(files)).stdout).split("\0")[:-1]:
            size, modified_at, mode, name = line.split(" ", 3)
            if parts_of(name) in files and stat.S_ISREG(int(mode, 16)):
                there[parts_of(name)] = _Stamp(int(size), int(modified_at), stat.S_IMODE(int(mode, 16)))
        return there

    def _complete(self, workdir: Workdir, target: Parts, theirs: _Stamp, count: OnProgress) -> bool:
        """Send the rest of a file if the node has the start of it. Returns whether the node now has it all."""
        with self._tree[target].source.open("rb") as file:
            ours, name, offset = _stamp(os.fstat(file.fileno())), "/".join((".", *target)), theirs.size_bytes
            if ours == theirs:
                count(offset)
                return True
            if not RESUME_BYTES <= offset < ours.size_bytes:
                return False
            digest = hashlib.sha256()
            for chunk in _chunks(file, offset, lambda _: None):
                digest.update(chunk)
            if not workdir.run(_DIGEST, name, str(offset)).stdout.startswith(digest.hexdigest().encode()):
                return False
            count(offset)
            arguments = name, str(offset), str(ours.size_bytes), str(ours.modified_at), f"{ours.mode:o}"
            self._pipe(workdir, _chunks(file, ours.size_bytes - offset, count), _COMPLETE, *arguments)
            return True

    def _archive(self, targets: list[Parts], count: OnProgress) -> Iterator[bytes]:
        for target in targets:
            entry = self._tree[target]
            if entry.is_folder:
                yield _header(target, _stamp(entry.source.stat()), is_folder=True)
                continue
            with entry.source.open("rb", buffering=0) as file:
                stamp = _stamp(os.fstat(file.fileno()))
                yield _header(target, stamp, is_folder=False)
                yield from _chunks(file, stamp.size_bytes, count)
                yield bytes(-stamp.size_bytes % tarfile.BLOCKSIZE)
        yield bytes(2 * tarfile.BLOCKSIZE)

    def _pipe(self, workdir: Workdir, chunks: Iterable[bytes], script: str, *arguments: str) -> None:
        with tempfile.TemporaryFile() as said:
            process = workdir.popen(script, self._marks, *arguments, stdin=subprocess.PIPE, stdout=said, stderr=said)
            assert process.stdin
            try:
                with suppress(BrokenPipeError):  # the script's status says why
                    process.stdin.writelines(chunks)
                    process.stdin.close()
                process.wait()
            finally:
                process.kill()
                process.wait()
                with suppress(BrokenPipeError):
                    process.stdin.close()
            workdir.check_connection(process.returncode)
            if process.returncode:
                said.seek(0)
                raise CommandError(f"the upload failed: {last_words(said.read())}")


def _stamp(found: os.stat_result) -> _Stamp:
    return _Stamp(found.st_size, int(found.st_mtime), found.st_mode & 0o777 | stat.S_IRUSR)


def _header(target: Parts, stamp: _Stamp, *, is_folder: bool) -> bytes:
    member = tarfile.TarInfo("/".join((".", *target)))
    member.size, member.mtime, member.mode = stamp
    if is_folder:  # one that can't be written could not be filled by a second attempt, nor by the job
        member.type, member.size, member.mode = tarfile.DIRTYPE, 0, stamp.mode | stat.S_IRWXU
    return member.tobuf(tarfile.GNU_FORMAT)


def _chunks(file: IO[bytes], size: int, count: OnProgress) -> Iterator[bytes]:
    while size:
        if not (chunk := file.read(min(size, _CHUNK_BYTES))):
            raise CommandError(f"the upload failed: {file.name} shrank while it was read")
        size -= len(chunk)
        yield chunk
        count(len(chunk))
