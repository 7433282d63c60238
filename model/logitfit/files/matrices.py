"""Matrices saved by `numpy.save` or `scipy.sparse.save_npz`. No pickle is loaded."""

import math
from tokenize import TokenError
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array, csr_array

from logitfit.base.limits import Limits
from logitfit.base.memory import reserve
from logitfit.data import Matrix
from logitfit.errors import InputError
from logitfit.files.reader import READING
from logitfit.inputs.vectors import check_matrix, checked_csr


def read_npy(content: pa.Buffer, limits: Limits) -> Matrix:
    """It is read in place, so a false header can claim no memory."""
    npy, file = np.lib.format, pa.BufferReader(content)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    try:
        shape, is_by_column, kind = read_header(file)
    except (TokenError, SyntaxError, TypeError) as error:
        raise ValueError from error
    if len(shape) != 2 or min(shape) < 0 or kind.kind not in "biuf":
        raise InputError("The npy file must hold a matrix of numbers, with a row for each example.")
    limits.check_shape(*shape)
    values = np.frombuffer(content, kind, math.prod(shape), file.tell()).reshape(
        shape, order="F" if is_by_column else "C"
    )
    reserve(16 * values.size * (kind not in (np.float32, np.float64) or is_by_column), READING)
    matrix = Matrix(values.astype(np.float32 if kind == np.float32 else float, copy=False))
    check_matrix(matrix)
    return matrix


def read_npz(content: pa.Buffer, unpacked: int, limits: Limits) -> Matrix:
    reserve(unpacked, READING)
    with np.load(pa.BufferReader(content), allow_pickle=False) as arrays:
        layout = arrays["format"].item() if "format" in arrays else None
        layout = layout.decode() if isinstance(layout, bytes) else layout
        if layout not in ("csr", "csc", "coo"):
            raise InputError(
                "The npz file holds no CSR matrix: write it with scipy.sparse.save_npz(X.tocsr())."
            )
        rows, columns = _vector(arrays, "shape").tolist()
        limits.check_shape(rows, columns, sparse=True)
        data = _vector(arrays, "data", "biuf")
        limits.check_unpacked(8 * (rows + len(data)), content.size)
        # The indices are read and then copied. The values may be widened, and another layout is copied whole.
        each = 4 + 8 * (data.dtype not in (np.float32, np.float64)) + 12 * (layout != "csr")
        reserve(unpacked - data.nbytes + each * len(data) + 8 * (rows + columns * (layout == "csc")), READING)
        data = data if data.dtype == np.float32 else data.astype(float, copy=False)
        if layout == "coo":
            # SciPy checks these indices itself.
            places = _vector(arrays, "row"), _vector(arrays, "col")
            values = csr_array(coo_array((data, places), shape=(rows, columns)))
        else:
            shape = (rows, columns) if layout == "csr" else (columns, rows)
            values = checked_csr(shape, _vector(arrays, "indptr"), _vector(arrays, "indices"), data)
    matrix = Matrix(csr_array(values.T) if layout == "csc" else values)
    check_matrix(matrix)
    return matrix


def _vector(arrays: Any, name: str, kinds: str = "iu") -> Any:
    vector = arrays[name]
    if vector.ndim != 1 or vector.dtype.kind not in kinds or (name == "shape" and vector.min() < 0):
        raise InputError(
            f"The npz file's {name} is not a list of numbers: write it with scipy.sparse.save_npz."
        )
    return vector
