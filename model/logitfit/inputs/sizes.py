"""The memory that reading a table's columns takes. `benchmarks/memory.py` checks the figures."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from logitfit.base.threads import CORES
from logitfit.data import Ints, Matrix
from logitfit.values.arrays import is_numeric, is_text, is_vectors, value_type
from logitfit.values.columns import Inputs
from logitfit.values.conversion import file_marks
from logitfit.values.facts import Facts, facts_of
from logitfit.values.numbers import plain_numbers

_COLUMN_BYTES = 4000
_SMALL_CELLS, _SMALL_CELL_BYTES = 2**16, 64
_ROWS_WORTH_SAMPLING = 2**15
# For each distinct text: Arrow's hashing and parsing, and for a level, the Python objects that sort it.
_DISTINCT_BYTES, _LEVEL_BYTES = 100, 440


def inputs_bytes(inputs: Inputs) -> int:
    """Of a copy."""
    if not isinstance(inputs, Matrix):
        return sum(array.nbytes for column in inputs for array in column.arrays)
    if isinstance(values := inputs.values, csr_array):
        return int(values.data.nbytes + values.indices.nbytes + values.indptr.nbytes)
    return values.nbytes


def typing_bytes(table: pa.Table, places: Sequence[int], with_ignored: bool = True) -> float:
    """To type and convert these columns: all that they become, and the scratch of one for each thread."""
    cells: int = table.num_rows * len(places)
    if cells < _SMALL_CELLS:
        return cells * _SMALL_CELL_BYTES + len(places) * _COLUMN_BYTES
    schema, kept, scratch = table.schema, 0.0, []
    for place in places:
        facts = facts_of(schema.field(place))
        if with_ignored or not facts.ignored:
            result, work = _column_bytes(table.column(place), facts)
            kept += result + _COLUMN_BYTES
            scratch.append(work)
    return kept + sum(sorted(scratch)[-CORES:])


def _column_bytes(column: pa.ChunkedArray, facts: Facts) -> tuple[float, float]:
    """What stays, and what is needed only on the way."""
    rows, kind = len(column), column.type
    if facts.type == "number":
        return 8 * rows * pa.types.is_integer(kind), rows
    joined = column.nbytes + 4 * rows * pa.types.is_string(kind) if column.num_chunks > 1 else 0
    if is_vectors(kind):
        is_ready = kind.value_type in (pa.float32(), pa.float64()) and not column.null_count
        return joined + 4 * column.nbytes * (not is_ready), 8 * rows
    if pa.types.is_floating(kind) and kind != pa.float16() and not column.null_count:
        return joined, 4 * rows
    if pa.types.is_boolean(kind):
        return 4 * rows, 12 * rows
    if is_numeric(kind):
        return 8 * rows, joined + 8 * rows
    if not is_text(value_type(kind)):
        return 8 * rows, joined + 24 * rows
    if pa.types.is_dictionary(kind):
        distinct = max(1, sum(len(chunk.dictionary) for chunk in column.chunks))
        length = sum(chunk.dictionary.nbytes for chunk in column.chunks) / distinct
        if joined and min(distinct, rows) >= _ROWS_WORTH_SAMPLING:
            distinct = min(distinct, _distinct(_sample(column), rows))
    elif rows < _ROWS_WORTH_SAMPLING:
        return 8 * rows + joined, rows * _LEVEL_BYTES / 2
    else:
        sample, length = _sample(column), column.nbytes / rows
        if plain_numbers(sample, file_marks(facts).decimal, facts.gap_texts) is not None:
            # Numbers. The text of any but short ones may be kept beside them.
            return 8 * rows + joined * (length > 8), joined + 16 * rows
        distinct = _distinct(sample, rows)
    texts = min(distinct, rows) * length
    is_hashed = bool(joined) or not pa.types.is_dictionary(kind)
    each = _DISTINCT_BYTES * is_hashed if distinct > 0.9 * rows else _LEVEL_BYTES + length
    return 4 * rows + texts * is_hashed, joined + 12 * rows + texts + min(distinct, rows) * each


@lru_cache(maxsize=1)
def _drawn(rows: int) -> Ints:
    """Enough rows that a column with half of its texts distinct shows dozens of repeats."""
    return np.unique(np.random.default_rng(0).integers(rows, size=8 * math.isqrt(rows)))


def _sample(column: pa.ChunkedArray) -> pa.Array:
    drawn, kind = _drawn(len(column)), value_type(column.type)
    # Arrow would join the chunks to take from them all at once.
    starts = np.cumsum([0, *map(len, column.chunks)])
    parts = zip(column.chunks, np.split(drawn, np.searchsorted(drawn, starts[1:-1])), starts, strict=False)
    return pa.concat_arrays([chunk.take(places - start).cast(kind) for chunk, places, start in parts])


def _distinct(sample: pa.Array, rows: int) -> int:
    """Chao and Lin's estimate, from how many texts the sample holds just once and just twice."""
    counts = pc.value_counts(sample).field("counts").to_numpy()
    once, twice, share = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2), len(sample) / rows
    return int(len(counts) + (once**2 / (2 * twice + once * share / (1 - share)) if once else 0))
