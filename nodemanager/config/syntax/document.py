"""A file's sections and keys as they were written, in either syntax, before the schema is applied."""

import re
from dataclasses import dataclass, field

# Text; from TOML also an array or a table.
Written = str | list["Written"] | dict[str, "Written"]

CURLY_QUOTED = (
    r"[\u201c\u201d\u201e][^\u201c\u201d\u201e\n]*[\u201c\u201d]|[\u2018\u2019][^\u2018\u2019\n]*[\u2018\u2019]"
)
QUOTED = rf""""[^"]*"|'[^']*'|{CURLY_QUOTED}"""
# A quotation mark inside a word is an apostrophe, and opens nothing.
QUOTED_PHRASE = rf"(?<![^\s,=\[])(?:{QUOTED})"


@dataclass(frozen=True, slots=True)
class WrittenKey:
    name: str
    value: Written
    line: int | None


@dataclass(frozen=True, slots=True)
class WrittenSection:
    kind: str
    name: str  # empty where the header has none
    line: int | None
    keys: list[WrittenKey] = field(default_factory=list)


def split_title(title: str) -> tuple[str, str]:
    """Return the kind and the name in `Size m4.large` or `Size."m4.large"`."""
    kind, *rest = re.split(r"[\s.:]+", title.strip(), maxsplit=1)
    return kind, unquoted("".join(rest))


def key_name(written: str) -> str:
    return re.sub(r"[\s_-]+", "_", unquoted(written).lower())


def unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1].strip() if re.fullmatch(QUOTED, text) else text
