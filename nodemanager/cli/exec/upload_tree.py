"""Lists what an upload holds and where each file will go, and refuses what could not be sent."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nodemanager.cli.errors import InputError
from nodemanager.cli.exec.patterns import Parts, is_users, parts_of
from nodemanager.cli.exec.workdir import OWN_PREFIX


@dataclass(frozen=True, slots=True)
class Entry:
    source: Path
    size_bytes: int
    inode: tuple[int, int]
    is_folder: bool
    modified_at: float


def same_place(path: str) -> Parts:
    """Return where an upload goes: a relative path stays as it is, and any other keeps only its last name."""
    parts = parts_of(path)
    return last_name(path) if path.startswith("/") or ".." in parts else parts


def last_name(path: str) -> Parts:
    return parts_of(os.path.normpath(Path.cwd() / path))[-1:]


def read_tree(paths: Sequence[str], place: Callable[[str], Parts], without: Path | None) -> dict[Parts, Entry]:
    """Return the files and folders by where they go, each folder before what it holds. Links are followed."""
    left_out = without.stat() if without and without.is_dir() else None
    tree: dict[Parts, Entry] = {}
    for path in paths:
        if not path or "\0" in path:
            raise InputError(f"can't upload {path!r}: it is not a path")
        if not is_users(root := place(path)):
            raise InputError(f"can't upload {path}: names that begin with {OWN_PREFIX} are nodemanager's own")
        try:
            for target, entry in _walk(Path(path), root, left_out):
                other = tree.setdefault(target, entry)
                if other.inode != entry.inode and not (other.is_folder and entry.is_folder):
                    raise _collision(other, entry, target)
        except OSError as error:
            is_broken = isinstance(error, FileNotFoundError) and Path(error.filename).is_symlink()
            why = "it is a link to nothing" if is_broken else error.strerror
            raise InputError(f"can't upload {error.filename}: {why}") from None
    for target, entry in tree.items():
        for length in range(1, len(target)):
            if (above := tree.get(target[:length])) and not above.is_folder:
                raise _collision(above, entry, target[:length])
    tree.pop((), None)  # the request's directory keeps its own mode
    return tree


def _walk(path: Path, root: Parts, left_out: os.stat_result | None) -> Iterator[tuple[Parts, Entry]]:
    pending: list[tuple[Path, Parts, tuple[tuple[int, int], ...]]] = [(path, root, ())]
    while pending:
        source, target, above = pending.pop()
        found = source.stat()
        inode = found.st_dev, found.st_ino
        if above and left_out and os.path.samestat(found, left_out):
            continue
        if stat.S_ISDIR(found.st_mode):
            if inode in above:
                raise InputError(f"can't upload {source}: it is a link to a folder that holds it")
            yield target, Entry(source, 0, inode, is_folder=True, modified_at=found.st_mtime)
            for child in sorted(source.iterdir(), reverse=True):
                if is_users((*target, child.name)):
                    pending.append((child, (*target, child.name), (*above, inode)))
        elif stat.S_ISREG(found.st_mode):
            os.close(os.open(source, os.O_RDONLY))
            yield target, Entry(source, found.st_size, inode, is_folder=False, modified_at=found.st_mtime)
        elif not above:  # within a folder, a socket or the like is passed over, as it holds no data
            raise InputError(f"can't upload {source}: it is neither a file nor a folder")


def _collision(one: Entry, other: Entry, target: Parts) -> InputError:
    return InputError(f"can't upload both {one.source} and {other.source}: each needs the name {'/'.join(target)}")
