"""Makes a plan for each row of a sample sheet."""

import glob
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

from nodemanager.cli.errors import InputError
from nodemanager.cli.exec.downloads import Download
from nodemanager.cli.exec.journal import first_host
from nodemanager.cli.exec.placeholders import Columns, names_in
from nodemanager.cli.exec.plan import Plan, Template, fitted_fields, read_variables
from nodemanager.cli.exec.uploads import Upload
from nodemanager.cli.requests.options import OPTION_FIELDS
from nodemanager.model.job_fields import FieldsError
from nodemanager.workload.columns import folded
from nodemanager.workload.sheets import Row, read_sheet
from nodemanager.workload.source import Source

MAX_ROWS = 10_000  # what the daemon takes in one batch

_MAX_NAME_LENGTH = 40
_SLOW_DIGEST_ROUNDS = 200_000
_FIELD_OF = {folded(field): field for field in OPTION_FIELDS}


def row_plans(template: Template, file: str, log_folder: Path, tell: Callable[[str], None]) -> list[Plan]:
    """Return the rows' plans, or raise with every mistake. An id stays the same for as long as the job's work does."""
    values = [text.partition("=")[2] for text in template.env]
    texts = [*template.argv, *values, *template.uploads, *template.downloads, template.folder, template.id or ""]
    source = Source(file)
    rows = read_sheet(source, OPTION_FIELDS, names_in(texts))
    if len(rows) > MAX_ROWS:
        source.give_up(None, f"has {len(rows):,} rows, and --each takes at most {MAX_ROWS:,}")
    planner = _RowPlanner(template, Columns(rows[0].cells), log_folder)
    for text in texts:
        planner.columns.check(text)
    plans = []
    for row, name in zip(rows, planner.names(rows), strict=True):
        try:
            plans.append(planner.plan(row, name))
        except FieldsError as error:
            source.refuse_fields(row.line, error.problems)
        except (ValueError, InputError) as error:
            source.refuse(row.line, str(error))
    source.raise_mistakes()
    for note in source.notes:
        tell(f"warning: {note}")
    if given := [field for field in OPTION_FIELDS if any(field in row.fields for row in rows)]:
        tell(f"These columns override the options: {', '.join(given)}.")
    return plans


class _RowPlanner:
    def __init__(self, template: Template, columns: Columns, log_folder: Path) -> None:
        self.columns = columns
        self._template = template
        self._env = read_variables(template.env)
        self._written = [text.partition("=")[0] for text in template.env if "=" in text]
        self._upload = cache(partial(Upload, without=log_folder))
        self._check_download = cache(Download)
        # Two people who run one sheet against one daemon must not take each other's jobs for their own.
        self._salt = _digest(first_host(log_folder), os.getuid(), str(log_folder.resolve()))
        if self._written:  # a changed value is a changed job, but an id must not give the value away
            values = json.dumps([self._env[name] for name in self._written]).encode()
            self._salt = hashlib.pbkdf2_hmac("sha256", values, self._salt.encode(), _SLOW_DIGEST_ROUNDS).hex()

    def names(self, rows: Sequence[Row]) -> list[str]:
        """Give each row a name of its own, fit for a file, that does not depend on the row's place."""
        labels = [self._label(row) for row in rows]
        counts, seen, names = Counter(map(str.casefold, labels)), Counter[str](), []
        for row, label in zip(rows, labels, strict=True):
            name = label if counts[label.casefold()] == 1 else f"{label}-{_digest(_own_cells(row))[:6]}"
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
        return names

    def plan(self, row: Row, name: str) -> Plan:
        template, columns, cells = self._template, self.columns, self._cells(row)
        if any("\0" in cell for cell in cells.values()):
            raise ValueError("holds a NUL character, which no argument can")
        argv = columns.fill_command(template.argv, cells)
        uploads = tuple(columns.fill_path(path, cells) for path in template.uploads)
        downloads = tuple(columns.fill_path(pattern, cells, glob.escape) for pattern in template.downloads)
        folder = Path(columns.fill_path(template.folder, cells)).absolute()
        env = columns.variables(cells) | self._env | {key: columns.fill(self._env[key], cells) for key in self._written}
        # What a job is given to run on is left out, so that more scratch for the failed rows does not redo the rest.
        job_id = f"{name}-{_digest(self._salt, name, argv, uploads, sorted(self._env), _own_cells(row))[:8]}"
        upload = self._upload(uploads) if uploads else None
        self._check_download(downloads, folder)
        fields = fitted_fields(job_id, template.fields | row.fields, upload)
        return Plan(job_id, name, downloads, folder, fields, argv, env, upload)

    def _cells(self, row: Row) -> dict[str, str]:
        """Return a row's cells, with the option's value in each empty one that stands for an option."""
        options = {"cores": 1, **self._template.fields}
        return {name: cell or str(options.get(_FIELD_OF.get(folded(name), ""), "")) for name, cell in row.cells.items()}

    def _label(self, row: Row) -> str:
        own = _own_cells(row)
        if self._template.id is None:
            text = own.get("id") or next((cell for name, cell in row.cells.items() if folded(name) in own), "")
        else:
            text = self.columns.fill(self._template.id, row.cells)
        return re.sub(r"[^\w.-]+", "_", text)[-_MAX_NAME_LENGTH:].strip("._-") or "row"


def _own_cells(row: Row) -> dict[str, str]:
    return {folded(name): cell for name, cell in row.cells.items() if cell and folded(name) not in _FIELD_OF}


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
