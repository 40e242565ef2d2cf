"""Finds the rows of `sacct --parsable2`, whose free text may hold the very bars and newlines that part them.

Each column but those of free text has a form, such as a date's. A row is read if all the ways to lay its cells over the
columns agree on those that we read, and is refused if they don't.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nodemanager.model.quantities import counted
from nodemanager.workload.lines import Lines
from nodemanager.workload.sacct.columns import DATE_AND_TIME, Column, column_named
from nodemanager.workload.source import Source
from nodemanager.workload.tables import Header, cells_under

_Values = tuple[tuple[str, str], ...]  # the key and the cell of each column that we read
_Readings = dict[_Values, int]  # with the index of the last line on which each may start
_Line = tuple[int, str]

_STEP: _Values = (("jobid", "."),)  # steps are skipped, so all readings of one are the same to us
_UNLIKELY = ("", "")  # leads a reading in which a job lacks a value that sacct gives every job
_WHOLE_DATE = re.compile(DATE_AND_TIME)
_SEPARATOR = "\0"  # stands for the delimiter, as no file that we read holds one


@dataclass(frozen=True, slots=True)
class _Span:
    """The lines from a row's first cell with a form to its last. Its free text may go on before and after."""

    first: int
    last: int
    readings: _Readings


def parsable_rows(source: Source, lines: Lines, header: Header) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's first line, and its cells by their columns' keys."""
    return _Table(source, lines, header).rows()


class _Table:
    def __init__(self, source: Source, lines: Lines, header: Header) -> None:
        self._source = source
        self._delimiter = header.delimiter
        self._columns = [column_named(name) for name in header.names]
        self._lines = list(_lines_under(source, lines, header))
        self._id_place = next(place for place, column in enumerate(self._columns) if column.is_id)
        self._submit_place = header.keys.index("submit")
        self._text_comes_first = not next(each for each in self._columns if each.is_read or not each.form).is_read
        self._lines_of_text = 0

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        # A TRES holds commas too, so between commas a cell too many need not belong to the free text.
        has_text = self._delimiter != "," and any(column.form is None for column in self._columns)
        if has_text and not all(self._is_regular(self._cells(index)) for index in range(len(self._lines))):
            yield from self._rows_with_text()
            return
        for index, (line, _) in enumerate(self._lines):
            if len(cells := self._cells(index)) == len(self._columns):
                yield line, dict(self._values(cells))
            else:
                self._refuse_misfit(index)

    def _rows_with_text(self) -> Iterator[tuple[int, dict[str, str]]]:
        spans, end = self._spans(), len(self._lines)
        span = next(spans, None)
        self._check_text(range(span.first if span else end), is_text=bool(span) and self._text_comes_first)
        while span:
            following = next(spans, None)
            readings = _likeliest(self._with_lines_after(span, following.first if following else end))
            if len(readings) == 1:
                self._lines_of_text += span.last - span.first
                yield self._lines[span.first][0], dict(next(iter(readings)))
            else:
                self._refuse_ambiguous(span, readings)
            span = following
        if self._lines_of_text:
            self._source.note(f"took {counted(self._lines_of_text, 'line')} for more of a row's free text")

    def _spans(self) -> Iterator[_Span]:
        """Any line since the last row may start the next, which ends as soon as it has filled every column."""
        reached: dict[int, _Readings] = {}
        for index in range(len(self._lines)):
            cells = self._cells(index)
            if not reached and self._is_clean(cells):
                yield _Span(index, index, {self._values(cells): index})
                continue
            reached = self._advance(reached, cells, start=index)
            if readings := reached.get(len(self._columns) - 1):
                yield _Span(min(_likeliest(readings).values()), index, readings)
                reached = {}

    def _with_lines_after(self, span: _Span, end: int) -> _Readings:
        """The row's readings, given that the lines up to `end` must be its text or the next row's."""
        after = range(span.last + 1, end)
        if not after:
            return span.readings
        next_may_take = self._text_comes_first and end < len(self._lines)
        reached: dict[int, _Readings] = {}
        readings: _Readings = {}
        for index in range(span.first, end):
            reached = self._advance(reached, self._cells(index), start=index if index <= span.last else None)
            if next_may_take or index == end - 1:
                _merge(readings, reached.get(len(self._columns) - 1, {}))
        self._check_text(after, is_text=bool(readings))
        return readings or span.readings

    def _advance(self, reached: dict[int, _Readings], cells: Sequence[str], start: int | None) -> dict[int, _Readings]:
        """Lay one more line over the columns. `reached` has the readings so far, by the column of their last cell."""
        columns = self._columns
        for count, cell in enumerate(cells):
            entering = {place + 1: readings for place, readings in reached.items() if count}
            if not count and start is not None:
                entering[0] = {(): start}
            reached = {place: dict(readings) for place, readings in reached.items() if columns[place].form is None}
            for place, readings in entering.items():
                if place < len(columns) and columns[place].fits(cell):
                    longer = {_with(values, columns[place], cell): first for values, first in readings.items()}
                    _merge(reached.setdefault(place, {}), longer)
        return {
            place: each for place, each in reached.items() if columns[place].form is None or place == len(columns) - 1
        }

    def _check_text(self, indexes: range, *, is_text: bool) -> None:
        """A damaged row must not pass for its neighbour's text."""
        for index in indexes:
            if is_text and not self._resembles_row(self._cells(index)):
                self._lines_of_text += 1
            else:
                self._refuse_misfit(index)

    def _resembles_row(self, cells: Sequence[str]) -> bool:
        has_id = self._has_id(cells) and (self._id_place == 0 or len(cells) >= len(self._columns))
        return any(cells[1:]) and (has_id or any(map(_WHOLE_DATE.fullmatch, cells)))

    def _is_regular(self, cells: Sequence[str]) -> bool:
        return len(cells) == len(self._columns) and (self._has_id(cells) or self._has_submit(cells))

    def _is_clean(self, cells: Sequence[str]) -> bool:
        return self._is_regular(cells) and not self._misfit(cells)

    def _has_id(self, cells: Sequence[str]) -> bool:
        return len(cells) > self._id_place and self._columns[self._id_place].fits(cells[self._id_place])

    def _has_submit(self, cells: Sequence[str]) -> bool:
        return bool(_WHOLE_DATE.fullmatch(cells[self._submit_place]))

    def _misfit(self, cells: Sequence[str]) -> tuple[Column, str] | None:
        return next((pair for pair in zip(self._columns, cells, strict=True) if not pair[0].fits(pair[1])), None)

    def _cells(self, index: int) -> list[str]:
        return [cell.strip() for cell in self._lines[index][1].split(_SEPARATOR)]

    def _values(self, cells: Sequence[str]) -> _Values:
        return tuple((column.key, cell) for column, cell in zip(self._columns, cells, strict=True) if column.is_read)

    def _refuse_misfit(self, index: int) -> None:
        cells, width = self._cells(index), len(self._columns)
        if len(cells) == width and (misfit := self._misfit(cells)):
            problem = f"{misfit[0].name}: can't be {misfit[1][:40]!r}"
        else:
            problem = f"has {counted(len(cells), 'cell')} where the header has {width}"
        cause = f"the row is damaged, or a {self._delimiter!r} or a newline in its text can't be told from sacct's own"
        self._source.refuse(self._lines[index][0], f"{problem}; {cause}{self._advice}")

    def _refuse_ambiguous(self, span: _Span, readings: _Readings) -> None:
        if len(cells := self._cells(span.first)) == len(self._columns) and self._misfit(cells):
            self._refuse_misfit(span.first)
            return
        one, other = map(dict, readings)
        column = next(column for column in self._columns if one.get(column.key) != other.get(column.key))
        doubt = " or ".join(repr(values.get(column.key, "")[:40]) for values in (one, other))
        cause = f"a {self._delimiter!r} or a newline in this row's text can't be told from sacct's own"
        self._source.refuse(self._lines[span.first][0], f"{cause}, so {column.name} may be {doubt}{self._advice}")

    @property
    def _advice(self) -> str:
        names = ", ".join(column.name for column in self._columns if column.form is None)
        return f"; leave {names[:200]} out of --format" if names else ""


def _lines_under(source: Source, lines: Lines, header: Header) -> Iterator[_Line]:
    """Blank rows, and the header again where files were joined, are skipped."""
    # sacct quotes nothing, but a spreadsheet that saved its output again does.
    names = lines.top(header.line)[-1]
    if header.delimiter != "|" or '"' in names:
        yield from ((line, _SEPARATOR.join(cells)) for line, cells in cells_under(source, lines, header))
        return
    skipped = ("", names.strip(), "|" * (len(header.names) - 1))
    for line, text in lines.numbered(header.line):
        if text.strip() not in skipped:
            yield line, text.replace("|", _SEPARATOR)


def _with(values: _Values, column: Column, cell: str) -> _Values:
    if values is _STEP or (column.is_id and "." in cell):
        return _STEP
    if not cell and column.is_set_for_every_job and not _is_unlikely(values):
        values = (_UNLIKELY, *values)
    return (*values, (column.key, cell)) if column.is_read else values


def _is_unlikely(values: _Values) -> bool:
    return values[:1] == (_UNLIKELY,)


def _likeliest(readings: _Readings) -> _Readings:
    return {values: first for values, first in readings.items() if not _is_unlikely(values)} or readings


def _merge(readings: _Readings, more: _Readings) -> None:
    """Add readings, up to two that are as likely. Those show a doubt, and keeping no more makes the work linear."""
    for values, first in more.items():
        if values in readings or sum(_is_unlikely(other) == _is_unlikely(values) for other in readings) < 2:
            readings[values] = max(first, readings.get(values, first))
