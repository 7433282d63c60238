"""Finds a table's header below the titles and notes that people put above it, and tells names from data."""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from statistics import median_high

import pyarrow as pa

from logitfit.errors import InputError
from logitfit.features.levels import GAP_TEXTS
from logitfit.features.numbers import Numerals
from logitfit.features.spelling import Mark
from logitfit.features.wording import listed
from logitfit.tables.options import ReadOptions

SAMPLE_ROWS = 200

_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?|\d{4}-\d\d-\d\d.*", re.I)
# A number, date or time, however it is punctuated.
_FIGURE = re.compile(r"\W*\d[\W\d]*(?:(?:e[+-]?|T)\d[\W\d]*Z?)?", re.I)
_DECIMAL_CELLS = 5000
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
        votes = self._votes(row)
        return votes is not None and sum(votes) > 0

    def reads_as_names(self, row: Sequence[str]) -> bool:
        """A word in a column of numbers may be a stray, but not in two, with no value beside them."""
        votes = [self._vote(cell, column) for cell, column in zip(row, self._columns, strict=False)]
        return (
            None in votes and all(not vote or vote < 0 for vote in votes) and len(votes) - votes.count(0) > 1
        )

    def _votes(self, row: Sequence[str]) -> list[int] | None:
        votes = []
        for cell, column in zip(row, self._columns, strict=False):
            if (vote := self._vote(cell, column)) is None:
                return None
            votes.append(vote)
        return votes

    def _vote(self, cell: str, column: Sequence[str]) -> int | None:
        """Above 0 for a cell like its column's, below 0 for one unlike, and None for a word over numbers."""
        cell, values = cell.strip(), [text for each in column if (text := each.strip()) not in self._gaps]
        if cell in self._gaps or not values:
            return 0
        distinct = set(values)
        words = {text for text in distinct if len(text) > 64 or not _FIGURE.fullmatch(text)}
        if 20 * sum(map(words.__contains__, values)) > len(values):
            return 1 if cell in distinct else -1 if 2 * len(distinct) <= len(values) else 0
        if cell in distinct:
            return 2
        if len(cell) <= 64 and _FIGURE.fullmatch(cell):
            return -1 if 10 * len(distinct) <= len(values) and len(distinct) <= 2 else 2
        return None if any(map(str.isalpha, cell)) else 0


def check_header(
    header: Sequence[str], rows: Sequence[Sequence[str]], line: int, options: ReadOptions
) -> None:
    """Refuses a header that was not stated, if it would cost a row of data or leave a row of names as one."""
    if options.header is not None:
        return
    rows = [row for row in rows if row != header]
    if Sample(rows, options).reads_as_data(header) and not _are_counted(header):
        raise InputError(
            f"Line {line:,} ({listed(header, 4)}) reads like a row of data, not like names: add header=none "
            f"to the query if the file has no header, or header={line} if those are its names."
        )
    if len(rows) > 3 and Sample(rows[1:], options).reads_as_names(rows[0]):
        raise InputError(
            f"The row below the header ({listed(rows[0], 4)}) reads like a second header: add "
            f"header={line + 1} to the query if it holds the names, or remove it if it holds units or notes."
        )


def _are_counted(header: Sequence[str]) -> bool:
    """Whether the names that are numbers count from 0, as pandas' own do, or are years in turn."""
    names = [name for cell in header if (name := cell.strip())]
    numbers = [name for name in names if _FIGURE.fullmatch(name[:64])]
    if not numbers or not all(name.isdecimal() and len(name) < 10 for name in numbers):
        return False
    counts = list(map(int, numbers))
    if counts == list(range(len(counts))) and numbers == names[: len(numbers)]:
        return len(counts) > 1 or len(names) == 1
    return len(counts) > 1 and counts[0] in _YEARS and all(b == a + 1 for a, b in pairwise(counts))
