"""The table in a workbook."""

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from logitfit.base.limits import Limits
from logitfit.base.wording import listed, quoted
from logitfit.errors import InputError
from logitfit.files.header import SAMPLE_ROWS, check_header, header_row, numbered_names, shown_marks
from logitfit.files.options import ReadOptions
from logitfit.files.reader import TableReader, column_names, labelled
from logitfit.files.rows import check_no_header, empty_rows, without_empty_end
from logitfit.files.sheets import Grid, Sheet
from logitfit.values.arrays import array_of
from logitfit.values.facts import Facts


class WorkbookReader(TableReader):
    def __init__(
        self, content: pa.Buffer, options: ReadOptions, limits: Limits, sheets: Iterable[Sheet]
    ) -> None:
        super().__init__(content, options, limits)
        self._sheets = list(sheets)

    def whole(self) -> pa.Table:
        name, grid = self._choose_sheet()
        others = [sheet.name for sheet in self._sheets if sheet.visible and sheet.name != name]
        note = f"That is the sheet {quoted(name)}. For another, add sheet= to the query: {listed(others)}."
        facts = Facts(other_sheets=note if others and self.options.sheet is None else None)
        try:
            return self._table(grid, facts)
        except InputError as error:
            raise type(error)(f"{error} {facts.other_sheets or ''}".strip()) from None

    def _choose_sheet(self) -> tuple[str, Grid]:
        """The one named, or else the first with more than one column."""
        wanted, names, found = self.options.sheet, [sheet.name for sheet in self._sheets], []
        if wanted is not None and wanted not in names:
            raise InputError(f"The workbook has no sheet {quoted(wanted)}, only {listed(names)}.")
        for sheet in self._sheets:
            if sheet.visible if wanted is None else sheet.name == wanted:
                grid = sheet.load()
                if width := len(_used_columns(grid.cells)):
                    found.append((sheet.name, grid))
                    if width > 1:
                        return found[-1]
        if not found:
            raise InputError("The sheet is empty: it needs a header and rows.")
        return found[0]

    def _table(self, grid: Grid, facts: Facts) -> pa.Table:
        cells, stated, used = grid.cells, self.options.header, _used_columns(grid.cells)
        self.limits.check_shape(0, len(used))
        # A name may be merged down into the header, while a title merged across the sheet is no row of names.
        _fill_merged(cells, [(rows, columns[:1]) for rows, columns in grid.merged])
        top = next(index for index, row in enumerate(cells) if _has_values(row))
        if stated is None:
            start = top + 1 + header_row(_texts(cells[top : top + SAMPLE_ROWS], used))
        else:
            start = top if stated == "none" else stated
        if start > len(cells):
            raise InputError(f"header is {stated}, but the sheet has only {len(cells):,} rows.")
        _fill_merged(
            cells, [block for block in grid.merged if block[0].start >= start and _is_in_a_row(cells, *block)]
        )
        header = numbered_names(len(used)) if stated == "none" else _texts(cells[start - 1 : start], used)[0]
        sample = [row for row in cells[start : start + SAMPLE_ROWS] if _has_values(row)]
        check_header(header, _texts(sample, used), start, self.options)
        body = cells[start:]
        columns = [array_of([_value(row[place]) for row in body]) for place in used]
        table = without_empty_end(pa.Table.from_arrays(columns, names=column_names(header)))
        check_no_header(table, header)
        shown = shown_marks([[cell for cell in row if type(cell) is str] for row in sample])
        facts = replace(facts, shown=shown, empty_rows=int(empty_rows(table).sum()))
        return labelled(table, self.options, [facts] * len(used))


def _has_values(cells: Iterable[Any]) -> bool:
    return any(type(cell) is not str or cell.strip() for cell in cells)


def _used_columns(cells: list[list[Any]]) -> range:
    def is_used(place: int) -> bool:
        return _has_values(row[place] for row in cells)

    places = range(len(cells[0]) if cells else 0)
    first = next(filter(is_used, places), None)
    return range(0) if first is None else range(first, next(filter(is_used, reversed(places))) + 1)


def _is_in_a_row(cells: list[list[Any]], rows: range, columns: range) -> bool:
    """A block with no value beside it is a heading or a footnote."""
    return any(
        _has_values(row[: columns.start] + row[columns.stop :]) for row in cells[rows.start : rows.start + 1]
    )


def _fill_merged(cells: list[list[Any]], blocks: list[tuple[range, range]]) -> None:
    """A block holds its value in its first cell alone, though it stands for them all."""
    room = len(cells) * len(cells[0])
    for rows, columns in blocks:
        columns = range(columns.start, min(columns.stop, len(cells[0])))
        for row in cells[rows.start : rows.stop] if columns else ():
            row[columns.start : columns.stop] = [cells[rows.start][columns.start]] * len(columns)
            if (room := room - len(columns)) < 0:
                raise InputError("The sheet's merged cells overlap: save it again.")


def _value(cell: Any) -> Any:
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    return None if cell == "" else cell


def _text(cell: Any) -> str:
    """A date that heads a column names it with its time, as stored models have it."""
    return f"{cell} 00:00:00" if type(cell) is datetime.date else "" if cell == "" else str(_value(cell))


def _texts(rows: Sequence[list[Any]], used: range) -> list[list[str]]:
    return [[_text(row[place]) for place in used] for row in rows]
