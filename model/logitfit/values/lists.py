"""Reads a column of lists of numbers, such as embeddings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitfit.base.wording import counted, quoted
from logitfit.errors import InputError
from logitfit.values.arrays import all_finite, is_vectors
from logitfit.values.columns import VectorColumn
from logitfit.values.source import Source


def vector_column(source: Source, width: int | None = None) -> VectorColumn:
    """With no `width`, the first list's decides. A null in the place of a whole list is a gap."""
    values, rows = source.values, len(source.values)
    if width is not None and values.null_count == rows and not pa.types.is_nested(values.type):
        return VectorColumn(source.name, np.zeros((rows, width)), np.ones(rows, bool))
    if not is_vectors(values.type):
        raise InputError(f"{source.title} must hold a list of numbers in each row, all of one length.")
    gaps = values.is_null().to_numpy(zero_copy_only=False)
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    width = int(lengths[gaps.argmin()]) if width is None else width
    if (odd := ~gaps & (lengths != width)).any():
        found = counted(int(lengths[odd.argmax()]), "value")
        raise _error(source, int(odd.argmax()), f"{found}, and not {width:,}: give all lists one length.")
    flat = values.flatten()
    numbers = (flat if flat.type == pa.float32() else flat.cast(pa.float64(), safe=False)).to_numpy(
        zero_copy_only=False
    )
    if not all_finite(numbers):
        row = np.flatnonzero(~gaps)[np.isfinite(numbers).argmin() // width]
        raise _error(
            source, int(row), "a gap or an infinity in its list: send numbers, or null for the whole list."
        )
    if not gaps.any():
        return VectorColumn(source.name, numbers.reshape(rows, width), gaps)
    matrix = np.zeros((rows, width), numbers.dtype)
    matrix[~gaps] = numbers.reshape(np.count_nonzero(~gaps), width)
    return VectorColumn(source.name, matrix, gaps)


def _error(source: Source, row: int, complaint: str) -> InputError:
    return InputError(f"In row {source.first_row + row + 1:,}, column {quoted(source.name)} has {complaint}")
