"""Finds a table's header below the titles and notes that people put above it."""

import re
from collections.abc import Sequence
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.features.arrays import is_text
from logitfit.features.numbers import Decimal, decimal_votes

SAMPLE_ROWS = 200

_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?|\d{4}-\d\d-\d\d.*", re.I)
_DECIMAL_CELLS = 5000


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


def sample_decimal(rows: Sequence[Sequence[str]]) -> Decimal:
    cells = [cell for row in rows for cell in row if "," in cell or "." in cell]
    point, comma = decimal_votes(pa.array(cells[:_DECIMAL_CELLS], pa.string()))
    return None if bool(point) == bool(comma) else "." if point else ","


def without_empty_rows(table: pa.Table) -> pa.Table:
    empty = np.ones(table.num_rows, dtype=bool)
    for column in table.columns:
        if not empty.any():
            break
        blank = (
            pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True)
            if is_text(column.type)
            else column.is_null()
        )
        empty &= blank.to_numpy()
    return table.filter(~empty) if empty.any() else table
