"""Applies the schema to what was written: known sections, known keys, nothing twice, and every value parsed."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from nodemanager.config.diagnostics import Notes, quoted, suggest
from nodemanager.config.parsers.plain import BadValueError
from nodemanager.config.schema import NAMED_KINDS, SCHEMA
from nodemanager.config.syntax.document import WrittenSection, key_name
from nodemanager.config.values import Lines
from nodemanager.model.quantities import QuantityError
from nodemanager.model.volumes import Profile

_KINDS = {kind.lower(): kind for kind in SCHEMA}
_NAME = re.compile(r"\w[\w.*?+@-]{0,99}")


@dataclass(frozen=True, slots=True)
class Section:
    kind: str  # as the schema spells it
    name: str = ""
    lines: Lines = Lines()  # of every known key
    values: Mapping[str, Any] = field(default_factory=dict)  # of those that parsed
    has_mistakes: bool = False  # in its name, its keys or their values

    def __str__(self) -> str:
        return f"[{self.kind} {self.name}]" if self.name else f"[{self.kind}]"

    def has(self, key: str) -> bool:
        """Whether the key was written, rightly or not."""
        return key in self.lines.keys

    def is_faulty(self, *keys: str) -> bool:
        """Whether one of these has a reported mistake. A check that rests on it would only add noise."""
        return any(self.has(key) and key not in self.values for key in keys)


class Sections:
    def __init__(self, written: Iterable[WrittenSection], notes: Notes) -> None:
        self._by_title: dict[tuple[str, str], Section] = {}
        for each in written:
            if kind := _kind(each, notes):
                self._add(_parsed(kind, each, notes), notes)

    def one(self, kind: str) -> Section:
        """The section of an unnamed kind; an empty one if the file has none."""
        return self._by_title.get((kind, ""), Section(kind))

    def named(self, kind: str) -> list[Section]:
        return [section for section in self._by_title.values() if section.kind == kind]

    def lines(self) -> dict[str, Lines]:
        return {f"{kind.lower()} {name}".strip(): section.lines for (kind, name), section in self._by_title.items()}

    def _add(self, section: Section, notes: Notes) -> None:
        first = self._by_title.setdefault((section.kind, section.name), section)
        if first is not section:
            notes.unreadable(
                section.lines.header, f"{section} is repeated", f"merge it with the one on line {first.lines.header}"
            )


def profile_name(written: str) -> str:
    """Return a profile's name. `default` is our word rather than an ID, so its case doesn't matter."""
    return Profile().name if written.lower() == Profile().name else written


def _kind(written: WrittenSection, notes: Notes) -> str | None:
    kind = _KINDS.get(written.kind.lower())
    if kind is None:
        notes.unreadable(written.line, f"unknown section {quoted(written.kind)}", suggest(written.kind, SCHEMA))
    return kind


def _name(kind: str, written: WrittenSection, notes: Notes) -> str:
    if kind.lower() not in NAMED_KINDS:
        if written.name:
            notes.mistake(written.line, f"[{kind}] takes no name", f"write just [{kind}]")
        return ""
    if not written.name:
        notes.mistake(written.line, f"[{kind}] needs a name", f"write [{kind} NAME]")
    elif not _NAME.fullmatch(written.name):
        notes.mistake(
            written.line,
            f"{quoted(written.name)} can't be the name of a {kind.lower()}",
            "use up to 100 letters, digits, dots, dashes and underscores, starting with a letter or digit",
        )
    return profile_name(written.name) if kind == "Profile" else written.name[:100]


def _parsed(kind: str, written: WrittenSection, notes: Notes) -> Section:
    earlier_mistakes = len(notes.mistakes)
    lines: dict[str, int | None] = {}
    values: dict[str, Any] = {}
    section = Section(kind, _name(kind, written, notes), Lines(written.line, lines), values)
    for entry in written.keys:
        key = key_name(entry.name)
        if key not in SCHEMA[kind]:
            # No key is this long. A token that ends in `=` is, and may have been pasted here.
            name = quoted(entry.name if len(entry.name) <= 24 else entry.name[:4] + "...")
            notes.mistake(entry.line, f"unknown key {name} in {section}", _instead_of(key, kind))
        elif key in lines:
            notes.mistake(entry.line, f"{key} is repeated", f"keep this or the one on line {lines[key]}")
        else:
            lines[key] = entry.line
            try:
                values[key] = SCHEMA[kind][key](entry.value)
            except BadValueError as error:
                notes.mistake(entry.line, f"{key}: {error}", error.suggestion)
            except QuantityError as error:
                notes.mistake(entry.line, f"{key}: {error.cause}", error.suggestion)
    return replace(section, has_mistakes=len(notes.mistakes) > earlier_mistakes)


def _instead_of(key: str, kind: str) -> str:
    if homes := [f"[{other}]" for other, keys in SCHEMA.items() if key in keys]:
        return f"it belongs in {' or '.join(homes)}"
    return suggest(key, SCHEMA[kind])
