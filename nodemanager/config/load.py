"""Reads a config file: bytes to text, text to sections, sections to checked values."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from nodemanager.config.access.principals import read_principals
from nodemanager.config.arvados import without_arvados_settings
from nodemanager.config.diagnostics import ConfigError, Mistake, Notes
from nodemanager.config.files import NamedFiles
from nodemanager.config.sections import Sections
from nodemanager.config.settings import read_api, read_settings
from nodemanager.config.sizes.profiles import read_profiles
from nodemanager.config.sizes.sections import check_minimums_fit, read_sizes
from nodemanager.config.syntax.document import WrittenSection
from nodemanager.config.syntax.ini import read_ini
from nodemanager.config.syntax.text import FileError, read_text, with_plain_spaces
from nodemanager.config.values import Config, PrincipalSection, SizeSection
from nodemanager.model.settings import ApiSettings

_UNUSED_BY_CLIENTS = ("tls_key", "node_url", "node_ca")


class PartlySoundError(ConfigError):
    """A file has mistakes, but is whole enough to tell which principals it has.

    `rest` is the config, if all of the mistakes are about principals.
    """

    def __init__(
        self, mistakes: Iterable[Mistake], principals: tuple[PrincipalSection, ...], rest: Config | None = None
    ) -> None:
        super().__init__(mistakes)
        self.principals = principals
        self.rest = rest


def read_config(path: Path, *, to_run: bool = False) -> Config:
    """Read a config, or raise ConfigError with every mistake. `to_run` also requires what only the daemon needs."""
    notes = Notes(path)
    files = NamedFiles(notes, to_run=to_run)
    sections = Sections(without_arvados_settings(_read_written(path, notes), notes), notes)
    earlier_mistakes = len(notes.mistakes)
    principals = read_principals(sections.named("Principal"), files, notes)
    token_mistakes = len(notes.mistakes) - earlier_mistakes
    settings = read_settings(sections, tuple(each.principal for each in principals), files, notes)
    profiles = read_profiles(sections.named("Profile"), files, notes)
    sizes = read_sizes(sections.named("Size"), files, profiles, notes)
    if not sections.one("Daemon").is_faulty("max_nodes"):
        check_minimums_fit(sizes, settings.daemon.caps, notes)
    if to_run:
        _check_ready_to_run(sections, sizes, notes)
    if notes.mistakes and (notes.skipped_text or not sizes):
        raise ConfigError(notes.mistakes)
    config = Config(
        path=path,
        settings=settings,
        sizes=sizes,
        profiles=tuple(profiles.values()),
        principals=principals,
        warnings=tuple(notes.warnings),
        files=tuple(dict.fromkeys([path, *files.opened])),
        lines=sections.lines(),
    )
    if notes.mistakes:
        raise PartlySoundError(notes.mistakes, principals, config if len(notes.mistakes) == token_mistakes else None)
    return config


def read_config_without_tokens(path: Path) -> Config:
    """Reads a config for work that serves no caller, which a principal's unfit token must not prevent."""
    try:
        return read_config(path)
    except PartlySoundError as error:
        if error.rest is None:
            raise
        return error.rest


def read_api_settings(path: Path) -> ApiSettings:
    """Where a client finds the daemon. Only a mistake that could send it to the wrong place is an error."""
    notes = Notes(path)
    written = _read_written(path, notes)
    api_sections = [section for section in written if section.kind.lower() == "api"]
    section = Sections(api_sections, notes).one("API")
    api = read_api(section, NamedFiles(notes, to_run=False), notes)
    unused_lines = {section.lines.of(key) for key in _UNUSED_BY_CLIENTS if section.has(key)}
    mistakes = [
        mistake
        for mistake in notes.mistakes
        if mistake.line is None or (mistake.line not in unused_lines and _kind_at(mistake.line, written) == "api")
    ]
    if mistakes:
        raise ConfigError(mistakes)
    return api


def _read_written(path: Path, notes: Notes) -> list[WrittenSection]:
    try:
        text = with_plain_spaces(read_text(path))
    except FileError as error:
        raise ConfigError([Mistake(path, None, f"the file {error}", "name an INI or TOML config file")]) from None
    if not text.strip():
        raise ConfigError([Mistake(path, None, "the file is empty", "add a section such as [Size m4.large]")])
    if path.suffix.lower() != ".toml":
        return read_ini(text, notes)
    from nodemanager.config.syntax.toml import read_toml  # most files are INI, and needn't wait for tomli to load

    return read_toml(text, notes)


def _kind_at(line: int, written: Sequence[WrittenSection]) -> str | None:
    return next((section.kind.lower() for section in reversed(written) if (section.line or 0) <= line), None)


def _check_ready_to_run(sections: Sections, sizes: Sequence[SizeSection], notes: Notes) -> None:
    cloud = sections.one("Cloud")
    for key, example in (("cluster", "genomics"), ("region", "us-east-1")):
        if not cloud.has(key):
            notes.missing(
                cloud.lines.header, f"the daemon needs {key} in [Cloud]", f'add a line like {key} = "{example}"'
            )
    for size in sizes:
        if not cloud.has("image_id") and "image_id" not in size.lines.keys:
            notes.missing(size.line_of(), f"[Size {size.id}] has no image", "set image_id here or in [Cloud]")
