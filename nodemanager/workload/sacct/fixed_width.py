"""Finds the rows of sacct's default output, in which a line of dashes gives each column's width."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from nodemanager.workload.columns import folded
from nodemanager.workload.lines import BLANK, Lines
from nodemanager.workload.sacct.columns import ID, MAX_COLUMNS, SACCT_FIELDS, column_named
from nodemanager.workload.source import Source
from nodemanager.workload.tables import HEADER_WITHIN, Header

FIXED_WIDTH = " "  # as a header's delimiter

# Columns that we don't read, whose names start like those of ones that we do.
_LOOKALIKES = ("JobName", "SubmitLine", "ReqCPUFreq", "NTasks", "NodeList", "Eligible", "ExitCode", "TotalCPU")
_MOST_OVERFLOW = 8  # characters by which numbers that are too wide for their columns lengthen a row


def find_fixed_header(source: Source, lines: Lines) -> Header | None:
    """A header that names a job's id above a line of dashes, with the names that were cut short made whole."""
    for number, (text, ruler) in enumerate(pairwise(lines.top(HEADER_WITHIN + 1)), start=1):
        if ruler.strip(" \n-") or not 1 < len(spans := _spans(ruler)) <= MAX_COLUMNS:
            continue
        written = [(text[start:end].strip(), end - start) for start, end in spans]
        meanings = [_meanings(name, width) for name, width in written]
        if not any(name in ID for names in meanings for name in names):
            continue
        for (name, _), names in zip(written, meanings, strict=True):
            if len(names) > 1 and set(names) & set(SACCT_FIELDS):
                source.refuse(number, f"the column {name!r} may be {' or '.join(names)}; run sacct with --parsable2")
        source.raise_mistakes()
        return Header(number, FIXED_WIDTH, tuple(names[0] for names in meanings))
    return None


def fixed_rows(source: Source, lines: Lines, header: Header) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's first line, and its cells by their columns' keys. A value that sacct cut short keeps its `+`."""
    names, ruler = lines.top(header.line + 1)[-2:]
    layout = _Layout(header, ruler)
    for first, text in _row_texts(lines, header.line + 1, layout, ("", names.strip(), ruler.strip())):
        if text.isspace():
            continue
        if row := layout.row(text):
            yield first, row
        else:
            source.refuse(first, f"{layout.problem(text)}; run sacct with --parsable2, which parts cells with '|'")


def _row_texts(lines: Lines, after: int, layout: "_Layout", skipped: Sequence[str]) -> Iterator[tuple[int, str]]:
    first, text = 0, ""

    def skippable() -> str:
        return "" if text else "\n" if layout.starts_with_text(" \n") else BLANK

    for number, line in lines.numbered(after, skippable):
        # A newline in free text takes up one place of its column, like any other character.
        if text and layout.goes_on(len(text), line):
            text += line
            continue
        if text:
            yield first, text
        first, text = number, "" if line.strip() in skipped and not layout.starts_with_text(line) else line
    if text:
        yield first, text


class _Layout:
    def __init__(self, header: Header, ruler: str) -> None:
        self._columns = [column_named(name) for name in header.names]
        self._spans = _spans(ruler)
        self._width = self._spans[-1][1]
        self._has_text = any(column.form is None for column in self._columns)

    def starts_with_text(self, line: str) -> bool:
        """Whether a blank line may be the padding before a first cell that starts with a newline."""
        return self._columns[0].form is None and line.isspace() and 1 < len(line) <= self._spans[0][1]

    def goes_on(self, length: int, line: str) -> bool:
        """Whether `line` is more of a row that has `length` characters so far."""
        has_room = length <= self._width and length + len(line.rstrip()) <= self._width + _MOST_OVERFLOW
        return self._has_text and has_room and not self.row(line)

    def row(self, text: str) -> dict[str, str] | None:
        # sacct pads to a number of bytes, but an editor that saved the file again may have changed the encoding.
        for form in dict.fromkeys((text.encode().decode("latin-1"), text)):
            if (cells := self._cells(form)) and not self._misfit(cells):
                return {column.key: cell for column, cell in zip(self._columns, cells, strict=True) if column.is_read}
        return None

    def problem(self, text: str) -> str:
        return self._misfit(self._cells(text)) or "doesn't line up with the header's columns"

    def _misfit(self, cells: Sequence[str]) -> str | None:
        for column, cell in zip(self._columns, cells, strict=False):
            if column.is_read and not (column.fits(cell) or cell.endswith("+")):
                return f"{column.name}: can't be {cell[:40]!r}"
        return None

    def _cells(self, text: str) -> list[str]:
        """Cut a row into cells, or none if it doesn't line up. A number that is too wide pushes the rest right."""
        text, cells, shift = text.rstrip(" \n"), [], 0
        for column, (start, end) in zip(self._columns, self._spans, strict=True):
            start, end = start + shift, end + shift
            if text[end : end + 1].strip():
                if column.form is None or text[start] == " ":
                    return []
                wider = text.find(" ", end) % (len(text) + 1)
                shift, end = shift + wider - end, wider
            cells.append(text[start:end].strip())
        return [] if text[self._width + shift :] else cells


def _spans(ruler: str) -> list[tuple[int, int]]:
    return [dashes.span() for dashes in re.finditer("-+", ruler)]


def _meanings(name: str, width: int) -> list[str]:
    """The columns that a name may stand for. One that fills its column may have been cut short."""
    key, known = folded(name), (*SACCT_FIELDS, *_LOOKALIKES)
    whole = [field for field in known if field.lower() == key]
    longer = [field for field in known if key and len(name) == width and field.lower().startswith(key)]
    if longer == list(ID):
        return longer[:1]  # the two are read alike
    return whole or longer or [name]
