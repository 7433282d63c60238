"""Checks on plain numeric input: weights, offsets and matrices."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from logitfit.base.wording import counted
from logitfit.data import Floats, Matrix
from logitfit.errors import InputError
from logitfit.inputs.sources import check_unique
from logitfit.values.arrays import all_finite
from logitfit.values.source import Source


def read_complete(source: Source, noun: str) -> Floats:
    numbers = source.numbers().astype(float, copy=False)
    if not all_finite(numbers):
        raise source.error(np.isnan(numbers), f"and every row needs {noun}: fill it in, or remove the row.")
    return numbers


def read_weights(values: Any) -> Floats:
    source = Source.of(values, "sample_weight")
    return check_weights(source, read_complete(source, "a weight"))


def check_weights(source: Source, weights: Floats) -> Floats:
    if (negative := weights < 0).any():
        raise source.error(negative, "and a weight cannot be negative.")
    if (huge := weights > 1e100).any():
        raise source.error(huge, "which is too large for a weight: scale the weights down.")
    return weights


def check_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise InputError(
            f"{name} has {counted(length, 'value')} but the data has {counted(rows, 'row')}: "
            "send one for each row."
        )


def check_matrix(matrix: Matrix, first_row: int = 0) -> None:
    values, names = matrix.values, matrix.names
    if values.ndim != 2:
        raise InputError("X must be a list of rows, such as [[0.5, 1.2]].")
    if names is not None:
        if len(names) != values.shape[1]:
            raise InputError(
                f"feature_names has {counted(len(names), 'name')} but X has "
                f"{counted(values.shape[1], 'column')}."
            )
        if len(set(names)) < len(names):
            check_unique(names)
    if all_finite(values.data if isinstance(values, csr_array) else values):
        return
    if isinstance(values, csr_array):
        at = np.argmin(np.isfinite(values.data))
        row, column = np.searchsorted(values.indptr, at, side="right") - 1, values.indices[at]
    else:
        row, column = np.unravel_index(np.argmin(np.isfinite(values)), values.shape)
    raise InputError(
        f"X has NaN or infinity in row {first_row + row + 1:,}, column {column + 1:,}: "
        "send finite numbers, or send a table as data, where null is a gap."
    )


def checked_csr(shape: tuple[int, int], indptr: Any, indices: Any, data: Floats) -> csr_array:
    """SciPy trusts its indices, and reads outside its memory where they are wrong."""
    rows, columns = shape
    if len(indptr) != rows + 1:
        raise InputError(
            f"X.indptr has {counted(len(indptr), 'value')}, but {rows:,} rows need {rows + 1:,}."
        )
    if len(indices) != len(data):
        raise InputError(f"X.indices has {counted(len(indices), 'value')} but X.data has {len(data):,}.")
    if indptr[0] != 0 or indptr[-1] != len(data) or (indptr[1:] < indptr[:-1]).any():
        raise InputError(f"X.indptr must rise from 0 to {len(data):,}, the length of X.data, and never fall.")
    if len(indices) and (indices.min() < 0 or indices.max() >= columns):
        row = np.searchsorted(indptr, np.argmax((indices < 0) | (indices >= columns)), side="right")
        raise InputError(
            f"X.indices must be from 0 to {columns - 1:,}, but row {row:,} has one outside that."
        )
    width = np.int32 if max(len(data), rows, columns) < 2**31 else np.int64
    matrix = csr_array((data, indices.astype(width), indptr.astype(width)), shape=shape)
    matrix.sum_duplicates()
    return matrix
