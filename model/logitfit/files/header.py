"""Finds a table's header below the titles and notes that people put above it, and tells names from data."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from statistics import median_high

import pyarrow as pa

from logitfit.base.wording import listed
from logitfit.errors import InputError
from logitfit.files.options import ReadOptions
from logitfit.values.levels import GAP_TEXTS
from logitfit.values.numbers import Numerals
from logitfit.values.spelling import Mark
from logitfit.values.syntax import ANY_MARKS

SAMPLE_ROWS = 200

_NUMBER = re.compile(rf"{ANY_MARKS}|\d{{4}}-\d\d-\d\d.*")
# A number, date or time, however it is punctuated.
_FIGURE = re.compile(r"\W*\d[\W\d]*(?:(?:e[+-]?|T)\d[\W\d]*Z?)?", re.I)
_DECIMAL_CELLS = 5000
# How much a cell that matches its column says. A letter says least, since y is both a name and an answer.
_LETTER, _WORD, _FIGURES = 1, 2, 4
_YEARS = range(1800, 2200)


def header_row(rows: Sequence[Sequence[str]]) -> int:
    """The index of the header in a file's first rows, of which at least one is not empty."""
    filled = [(index, cells) for index, row in enumerate(rows) if (cells := _filled(row))]
    typical = median_high(len(cells) for _, cells in filled[len(filled) // 2 :])
    for (index, cells), (_, below) in zip(filled, [*filled[1:], (0, [])], strict=True):
        is_note = cells[0].startswith("sep=") or (cells[0].endswith(":") and not cells[-1].endswith(":"))
        # A row of group names, or a title with commas in it, has a fuller row of names under it.
        may_be_title = len(below) > len(cells) or (cells[0].startswith("# ") and below)
        has_names_below = may_be_title and not any(map(_NUMBER.fullmatch, below))
        if 2 * len(cells) > typical and not is_note and not has_names_below:
            is_data = all(map(_NUMBER.fullmatch, cells)) and any(rows[index - 1])
            return filled[0][0] if is_data else index
    return filled[0][0]


def _filled(row: Sequence[str]) -> list[str]:
    cells = [text for cell in row if (text := cell.strip())]
    # The row numbers that pandas and R write have no name.
    return ["", *cells] if cells and not row[0].strip() else cells


def numbered_names(width: int) -> list[str]:
    return [f"x{index}" for index in range(width)]


def shown_marks(rows: Sequence[Sequence[str]]) -> tuple[Mark, ...]:
    cells = [cell for row in rows for cell in row if "," in cell or "." in cell]
    return tuple(Numerals(pa.array(cells[:_DECIMAL_CELLS], pa.string())).shown())


class Sample:
    """A table's first rows, against which another row reads either as data or as names."""

    def __init__(self, rows: Sequence[Sequence[str]], options: ReadOptions) -> None:
        self._gaps = GAP_TEXTS.union(mark.rpartition(":")[2] for mark in options.missing_values)
        self._columns = list(zip_longest(*rows, fillvalue=""))

    def reads_as_data(self, row: Sequence[str]) -> bool:
        total = 0
        for vote in map(self._vote, row, self._columns, strict=False):
            if vote is None:
                return False
            total += vote
        return total > _LETTER

    def reads_as_names(self, row: Sequence[str]) -> bool:
        """A word in a column of numbers may be a stray, but not in two, with no value beside them."""
        against = []
        for vote in map(self._vote, row, self._columns, strict=False):
            if vote is not None and vote > 0:
                return False
            against += [] if vote == 0 else [vote]
        return None in against and len(against) > 1

    def _vote(self, cell: str, column: Sequence[str]) -> int | None:
        """Above 0 for a cell like its column's, below 0 for one unlike, and None for a sure name."""
        cell, values = cell.strip(), [text for each in column if (text := each.strip()) not in self._gaps]
        if cell in self._gaps or not values:
            return 0
        distinct = set(values)
        is_flag = len(distinct) <= 2 and len(values) >= 20
        words = {text for text in distinct if len(text) > 64 or not _FIGURE.fullmatch(text)}
        if 20 * sum(map(words.__contains__, values)) > len(values):
            if cell in distinct:
                return _WORD if len(cell) > 1 else _LETTER
            return None if is_flag and len(distinct) == 2 else -_WORD * (2 * len(distinct) <= len(values))
        if cell in distinct:
            return _FIGURES
        if len(cell) <= 64 and _FIGURE.fullmatch(cell):
            return -_WORD if is_flag else _FIGURES
        return None if any(map(str.isalpha, cell)) else 0


def check_header(
    header: Sequence[str], rows: Sequence[Sequence[str]], line: int, options: ReadOptions
) -> None:
    """Refuses a header that was not stated, if it would cost a row of data or leave a row of names as one."""
    if options.header is not None:
        return
    rows = [row for row in rows if row != header]
    if Sample(rows, options).reads_as_data(_without_counted(header)):
        raise InputError(
            f"Line {line:,} ({listed(header, 4)}) reads like a row of data, not like names: add header=none "
            f"to the query if the file has no header, or header={line} if those are its names."
        )
    if len(rows) > 3 and Sample(rows[1:], options).reads_as_names(rows[0]):
        raise InputError(
            f"The row below the header ({listed(rows[0], 4)}) reads like a second header: add "
            f"header={line + 1} to the query if it holds the names, or remove it if it holds units or notes."
        )


def _without_counted(header: Sequence[str]) -> Sequence[str]:
    """Blanks the names that are numbers, if they count from 0 as pandas' own do, or are years in turn."""
    figures = [name for cell in header if _FIGURE.fullmatch((name := cell.strip())[:64])]
    first = int(figures[0]) if figures and figures[0].isdecimal() and len(figures[0]) <= 4 else -1
    is_count = first == 0 or (first in _YEARS and len(figures) > 1)
    if not is_count or figures != [str(first + step) for step in range(len(figures))]:
        return header
    counted = set(figures)
    return ["" if cell.strip() in counted else cell for cell in header]
