"""Turns `[Principal]` sections into callers of the API. Only a token's digest is kept."""

import re

from nodemanager.config.files import NamedFiles
from nodemanager.config.notes import Notes
from nodemanager.config.sections import Section
from nodemanager.config.text import with_plain_spaces
from nodemanager.model.settings import Principal
from nodemanager.model.tokens import token_digest

# No token has this digest. A principal whose token can't be read stays, since an API with none is open.
_NO_TOKEN = ""
_HOW_TO_MAKE_ONE = "fill it with the output of: openssl rand -hex 32"


def read_principals(sections: list[Section], files: NamedFiles, notes: Notes) -> tuple[Principal, ...]:
    principals = []
    owners: dict[str, Section] = {}
    for section in sections:
        digest = _digest(section, files, notes)
        if digest != _NO_TOKEN and (owner := owners.setdefault(digest, section)) is not section:
            notes.mistake(
                section.lines.of("token_file"), f"{section} has the same token as {owner}", "give each its own"
            )
        rights = section.pick("roles", "allow")
        if "allow" in rights:
            rights["allow"] = frozenset(rights["allow"])
        principals.append(Principal(section.name, digest, **rights))
    return tuple(principals)


def _digest(section: Section, files: NamedFiles, notes: Notes) -> str:
    line = section.lines.of("token_file")
    if not section.has("token_file"):
        notes.missing(line, f"{section} has no token_file", "name a file that holds its token")
    if (text := files.daemon_only_text(section, "token_file")) is None:
        return _NO_TOKEN
    token = with_plain_spaces(text).strip()
    if re.fullmatch(r"[!-~]{1,4096}", token):  # what an Authorization header can carry
        return token_digest(token)
    cause = "is not one word of at most 4,096 ASCII characters" if token else "is empty"
    notes.mistake(line, f"token_file: the token {cause}", _HOW_TO_MAKE_ONE)
    return _NO_TOKEN
