"""Rows that are not data: empty ones at the end, and a header that comes again."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.data import Bools
from logitfit.errors import InputError
from logitfit.values.arrays import is_text

_BATCH_ROWS = 2**16


def empty_rows(table: pa.Table) -> Bools:
    empty = np.ones(table.num_rows, dtype=bool)
    for column in table.columns:
        if not empty.any():
            break
        empty &= (
            _is(column, "").fill_null(True).to_numpy()
            if is_text(column.type)
            else column.is_null().to_numpy()
        )
    return empty


def _is(column: pa.ChunkedArray, text: str) -> pa.ChunkedArray:
    return pc.equal(pc.utf8_trim_whitespace(column), text)


def without_empty_end(table: pa.Table) -> pa.Table:
    if not empty_rows(table[-1:]).any():
        return table
    filled = np.flatnonzero(~empty_rows(table))
    return table[: filled[-1] + 1 if len(filled) else 0]


def ending_with_data(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """An empty row keeps its place if any later row has data, so that scores line up with the rows sent."""
    waiting = 0
    for table in tables:
        if len(kept := without_empty_end(table)):
            for start in range(0, waiting, _BATCH_ROWS):
                count = min(waiting - start, _BATCH_ROWS)
                yield pa.table([pa.nulls(count, kind) for kind in table.schema.types], schema=table.schema)
            yield kept
            waiting = 0
        waiting += len(table) - len(kept)


def check_no_header(table: pa.Table, header: Sequence[str], first_row: int = 0) -> None:
    """Files that were joined end to end bring each one's header along."""
    # The first name may follow a byte-order mark, or be that of row numbers.
    named = [
        (column, name.strip()) for column, name in zip(table.columns, header, strict=False) if name.strip()
    ]
    if len(named) < 2 or not all(is_text(column.type) for column, _ in named):
        return
    repeats = np.ones(table.num_rows, dtype=bool)
    for column, name in named[1:] if len(named) > 2 else named:
        repeats &= pc.ends_with(pc.utf8_rtrim_whitespace(column), name).fill_null(False).to_numpy()
        if not repeats.any():
            return
    for row in np.flatnonzero(repeats)[:100].tolist():
        if all((column[row].as_py() or "").strip('\ufeff" \t') == name for column, name in named):
            raise InputError(
                f"Row {first_row + row + 1:,} repeats the header, as where files were joined: remove it."
            )
