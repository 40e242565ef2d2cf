"""Matches the names that a file gives its columns with the fields that we read."""

import re
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches

# What other schedulers call our fields. Their units differ too, so these earn a warning and are not read.
_OTHER_NAMES = {
    "mem": "ram",
    "disk": "scratch",
    "tmp": "scratch",
    "storage": "scratch",
    "spot": "preemptible",
    "walltime": "time_limit",
    "limit": "time_limit",
    "instancetype": "size",
}
_NOT_MISSPELT = {"disks"}  # the API's field for imports, and no attempt at `disk`


def folded(name: str) -> str:
    """Fold a name, so that `Time Limit`, `time-limit` and `timeLimit` are one."""
    return re.sub(r"[\W_]", "", name).lower()


def misspellings(names: Iterable[str], fields: Collection[str]) -> Iterator[str]:
    """A warning for each unknown name that looks meant for a field that the file lacks."""
    written = {folded(name): name.strip() for name in names}
    known = {folded(field): field for field in fields}
    lacking = {key: field for key, field in known.items() if key not in written}
    hints = lacking | {other: field for other, field in _OTHER_NAMES.items() if field in lacking.values()}
    for key, name in written.items():
        if key and key not in known and key not in _NOT_MISSPELT:
            near = get_close_matches(key[:40], hints, cutoff=0.75) or [hint for hint in hints if key.startswith(hint)]
            if near:
                yield f"the column {name[:40]!r} is ignored; did you mean {hints[near[0]]!r}?"
