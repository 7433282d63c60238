from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from logitfit.base.memory import reserve
from logitfit.base.sizes import with_the_rest
from logitfit.data import Floats, Ints, Matrix
from logitfit.inputs.schema import CategoryFeature, NumberFeature, Schema
from logitfit.values.columns import CategoryColumn, Inputs, NumberColumn

# A sparse column this full may have a mean that dwarfs its spread; only dense columns are centred exactly.
_NEARLY_FULL = 0.9


from logitfit.terms.blocks import *


def encode(schema: Schema, inputs: Inputs, rows: int) -> Blocks:
    """`inputs` must be the rows that the schema was learnt from."""
    size = 1 + len(schema.term_means)
    if isinstance(inputs, Matrix):
        if isinstance(inputs.values, np.ndarray):
            return Blocks.of(rows, size, [Dense(1, inputs.values)])
        return _encode_sparse(inputs.values)
    blocks: list[Block] = []
    for (feature, span), column in zip(schema.spans(), inputs, strict=True):
        first = span.start + 1
        if isinstance(feature, NumberFeature) and isinstance(column, NumberColumn):
            if not feature.missing_share:
                blocks.append(Dense(first, column.values[:, None]))
            if feature.missing_share:
                gaps = np.isnan(column.values)
                # A column of 1 or blank must stay constant, though its mean may be off by rounding.
                low, high = np.fmin.reduce(column.values), np.fmax.reduce(column.values)
                fill = np.fmin(np.fmax(np.float64(feature.mean), low), high)
                blocks.append(Dense(first, np.where(gaps, fill, column.values)[:, None]))
                blocks.append(Dense(first + 1, gaps.astype(np.float32)[:, None]))
        elif isinstance(feature, CategoryFeature) and isinstance(column, CategoryColumn):
            blocks.append(Indexed(column.codes, _terms_by_code(feature, column, first)))
    return Blocks.of(rows, size, blocks)


def _terms_by_code(feature: CategoryFeature, column: CategoryColumn, first: int) -> Ints:
    terms = np.where(feature.term_of_code < 0, 0, first + feature.term_of_code).astype(np.int32)
    if len(feature.levels) == len(column.levels):
        return terms
    # A fold lacks some of the column's levels.
    known = dict(zip(feature.levels, terms.tolist(), strict=False))
    return np.array([*(known.get(level, 0) for level in column.levels), terms[-1]], dtype=np.int32)


def _encode_sparse(matrix: csr_array) -> Blocks:
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    rows, width = matrix.shape
    # A nearly full column shows in any sample of the rows.
    sample = matrix[:: max(1, rows // 1000)]
    full = np.flatnonzero(np.bincount(sample.indices, minlength=width) > _NEARLY_FULL * sample.shape[0])
    # Such a column is cut out, made dense, put in order and tiled, and stays in the slabs too.
    if len(full):
        size = with_the_rest(24 * rows * len(full), rows) + 12 * matrix.nnz
        reserve(size, "Fitting a sparse matrix with nearly full columns")
    dense: Iterable[Floats] = matrix[:, full].toarray().T if len(full) else []
    return Blocks.of(rows, 1 + width, [Sparse(1, matrix)]).overriding(
        dict(zip((full + 1).tolist(), dense, strict=True))
    )
