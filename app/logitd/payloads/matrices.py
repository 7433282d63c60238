"""`X`, dense or sparse, from JSON's lists to NumPy."""

from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import simdjson
from numpy.typing import NDArray
from scipy.sparse import csr_array

from logitd.payloads.decoding import plain
from logitfit.base.limits import Limits
from logitfit.base.wording import counted
from logitfit.data import Floats
from logitfit.errors import InputError
from logitfit.inputs.vectors import checked_csr

_LISTS = (list, simdjson.Array)
_NUMBERS = {float, int, bool}
_SPARSE_FIELDS = {"shape", "indptr", "indices", "data"}
_KINDS = {str: "text", type(None): "null", list: "a list", dict: "an object"}


def read_matrix(matrix: Any, limits: Limits) -> Floats | csr_array:
    if isinstance(matrix, _LISTS):
        return _dense(matrix, limits)
    if isinstance(matrix, dict | simdjson.Object) and set(matrix) == _SPARSE_FIELDS:
        return _sparse(matrix, limits)
    raise InputError(
        "X must be a list of rows, or a sparse matrix with just shape, indptr, indices and data. "
        "Named columns go in data instead."
    )


def _dense(rows: Any, limits: Limits) -> Floats:
    limits.check_shape(len(rows), 0)
    widths = [len(row) if type(row) in _LISTS else -1 for row in rows]
    width = widths[0] if widths else 0
    if -1 in widths:
        raise InputError(f"Row {widths.index(-1) + 1:,} of X is not a list: send X as [[0.5, 1.2], …].")
    if widths.count(width) < len(widths):
        row = next(row for row, other in enumerate(widths) if other != width)
        raise InputError(
            f"X is ragged: row {row + 1:,} has {counted(widths[row], 'value')} but row 1 has {width:,}. "
            "Give every row the same length."
        )
    limits.check_shape(len(rows), width)
    if isinstance(rows, simdjson.Array):
        with suppress(TypeError, ValueError):
            return np.frombuffer(rows.as_buffer(of_type="d")).reshape(len(rows), width)
        rows = rows.as_list()
    if not _NUMBERS.issuperset(map(type, chain.from_iterable(rows))):
        cells = enumerate(map(type, chain.from_iterable(rows)))
        at, kind = next(cell for cell in cells if cell[1] not in _NUMBERS)
        raise InputError(
            f"X has {_KINDS[kind]} in row {at // width + 1:,}, column {at % width + 1:,}, but holds only "
            "numbers: send a table with text or gaps as data."
        )
    return np.array(rows, dtype=float).reshape(len(rows), width)


def _sparse(matrix: Any, limits: Limits) -> csr_array:
    shape = plain(matrix["shape"])
    if type(shape) is not list or list(map(type, shape)) != [int, int] or min(shape) < 0:
        raise InputError("X.shape must be two whole numbers: [rows, columns].")
    limits.check_shape(shape[0], shape[1], sparse=True)
    indptr, indices = (_vector(matrix, name, whole=True) for name in ("indptr", "indices"))
    return checked_csr((shape[0], shape[1]), indptr, indices, _vector(matrix, "data", whole=False))


def _vector(matrix: Any, name: str, whole: bool) -> NDArray[Any]:
    values, dtype = matrix[name], np.int64 if whole else np.float64
    if isinstance(values, simdjson.Array):
        with suppress(TypeError, ValueError):
            return np.frombuffer(values.as_buffer(of_type="i" if whole else "d"), dtype)
        values = values.as_list()
    if type(values) is list and ({int} if whole else _NUMBERS).issuperset(map(type, values)):
        with suppress(OverflowError):
            return np.array(values, dtype)
    raise InputError(f"X.{name} must be a list of {'whole numbers from 0' if whole else 'numbers'}.")
