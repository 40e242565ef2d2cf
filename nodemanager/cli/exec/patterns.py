"""Glob patterns for downloads, and finding what they match in a request's directory."""

import glob
import os
import shlex
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from nodemanager.cli.errors import CommandError, InputError
from nodemanager.cli.exec.workdir import OWN_PREFIX, Workdir, last_words

Parts = tuple[str, ...]  # a path below the request's directory, which is itself ()

_ANY_FOLDERS = "**"
_EXPAND = """
shopt -s nullglob dotglob
for path in %s; do if [[ -e $path || -L $path ]]; then printf '%%s\\0' "$path"; fi; done
"""
# As in a shell, `**` does not follow a link, which may lead to a whole imported disk.
_WALK = """xargs -0 sh -c 'find -H "$@" -print0' sh"""


class Pattern:
    """A glob. `*`, `?` and `[...]` match within a name and `**` matches any folders, but none a leading dot."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._parts = parts_of(text)
        if not text or "\0" in text:
            raise InputError(f"can't download {text!r}: it is not a path")
        if text.startswith("/") or ".." in self._parts:
            raise InputError(f"can't download {text}: give a path within the request's directory, without '..'")
        # What comes before the first `**`, and what comes before the first wildcard of any kind.
        self.head = self._parts[: (*self._parts, _ANY_FOLDERS).index(_ANY_FOLDERS)]
        self.fixed = self._parts[: [*map(glob.has_magic, self._parts), True].index(True)]
        self.is_recursive, self.has_wildcards = self.head != self._parts, self.fixed != self._parts

    def matches_head(self, path: Parts) -> bool:
        return len(path) == len(self.head) and all(map(_matches_name, self.head, path))

    def matches(self, path: Parts) -> bool:
        reached = {0}  # how many of the path's names the parts so far can account for
        for part in self._parts:
            if part == _ANY_FOLDERS:
                for index, name in enumerate(path):
                    if index in reached and not name.startswith("."):
                        reached.add(index + 1)
            else:
                reached = {index + 1 for index in reached if index < len(path) and _matches_name(part, path[index])}
        return len(path) in reached


def find_matches(workdir: Workdir, patterns: Sequence[Pattern]) -> dict[str, list[Parts]]:
    """Return what each pattern matches. Names are judged here, so the node's shell and locale make no difference."""
    widened = ("/".join([".", *("*" if glob.has_magic(p) else shlex.quote(p) for p in each.head)]) for each in patterns)
    paths = set(map(parts_of, list_paths(workdir, _EXPAND % " ".join(widened))))
    recursive = [pattern for pattern in patterns if pattern.is_recursive]
    if heads := [path for path in paths if any(pattern.matches_head(path) for pattern in recursive)]:
        paths.update(map(parts_of, list_paths(workdir, _WALK, heads)))
    ordered = sorted(filter(is_users, paths))
    return {pattern.text: list(filter(pattern.matches, ordered)) for pattern in patterns}


def list_paths(workdir: Workdir, script: str, paths: Iterable[Parts] = ()) -> list[str]:
    """Run a script that reads paths and prints others, each ended by a NUL."""
    result = workdir.run(script, stdin=path_list(paths))
    if result.returncode:
        raise CommandError(f"can't list the files to download: {last_words(result.stderr)}")
    return os.fsdecode(result.stdout).split("\0")[:-1]


def path_list(paths: Iterable[Parts]) -> bytes:
    """Write paths for `xargs -0` or `tar --null`. Each begins with a dot, so that none is taken for an option."""
    return b"".join(os.fsencode("/".join((".", *path))) + b"\0" for path in paths)


def parts_of(path: str) -> Parts:
    return tuple(part for part in path.split("/") if part not in ("", "."))


def is_users(path: Parts) -> bool:
    """Whether a path is in the request's directory, and is not one of nodemanager's own."""
    return ".." not in path and not (path and path[0].startswith(OWN_PREFIX))


def _matches_name(part: str, name: str) -> bool:
    return name == part or (fnmatchcase(name, part) and (part.startswith(".") or not name.startswith(".")))
