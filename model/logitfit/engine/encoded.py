"""The values of a schema's terms, on the host. Term 0 is the intercept; term i is `schema.terms[i - 1]`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.sparse import csr_array

from logitfit.base.memory import reserve
from logitfit.base.threads import map_large
from logitfit.data import Floats, Ints, Matrix
from logitfit.fit.footprint import with_the_rest
from logitfit.inputs.schema import CategoryFeature, NumberFeature, Schema
from logitfit.values.columns import CategoryColumn, Inputs, NumberColumn

# A sparse column this full may have a mean that dwarfs its spread; only dense columns are centred exactly.
_NEARLY_FULL = 0.9


@dataclass(frozen=True)
class Encoded:
    rows: int
    size: int
    """The number of terms, the intercept included."""
    block: Floats | None = None
    """A row-major matrix whose columns are terms 1, 2, …"""
    columns: dict[int, Floats] = field(default_factory=dict)
    """Dense columns by term. One overrides the same term in `block`, `categories` or `sparse`."""
    categories: list[tuple[Ints, Ints]] = field(default_factory=list)
    """Each category's codes, and the term of each code (0 where it has none)."""
    sparse: csr_array | None = None

    @property
    def block_width(self) -> int:
        return 0 if self.block is None else self.block.shape[1]

    @property
    def dense_width(self) -> int:
        return self.block_width + len(self.columns)

    @property
    def entries_per_row(self) -> float:
        """Of the categories or the sparse matrix."""
        return len(self.categories) if self.sparse is None else self.sparse.nnz / self.rows

    @property
    def cells(self) -> int:
        return int(self.rows * (self.dense_width + self.entries_per_row + 1))

    @property
    def is_float32(self) -> bool:
        dense = [*self.columns.values(), *([] if self.block is None else [self.block])]
        return bool(dense) and all(values.dtype == np.float32 for values in dense)

    @property
    def row_bytes(self) -> float:
        """In the tiles."""
        dense = max(8, self.dense_width) * (4 if self.is_float32 else 8)
        return dense + self.entries_per_row * (4 if self.sparse is None else 12)

    def take(self, rows: Ints) -> "Encoded":
        # Each value gathered is a miss of the cache, which is worth many that are read in order.
        columns = map_large(
            lambda values: values.take(rows), [*self.columns.values()], 10 * len(rows) * len(self.columns)
        )
        return Encoded(
            len(rows),
            self.size,
            None if self.block is None else self.block[rows],
            dict(zip(self.columns, columns, strict=True)),
            [(codes.take(rows), terms) for codes, terms in self.categories],
            None if self.sparse is None else self.sparse[rows],
        )

    def select(self, terms: Ints) -> "Encoded":
        """Only `terms`, which are sorted and start with the intercept, numbered afresh."""
        renumbered = np.zeros(self.size, np.int32)
        renumbered[terms] = np.arange(len(terms))
        return Encoded(
            self.rows,
            len(terms),
            None if self.block is None else self.block[:, terms[1:] - 1],
            {int(renumbered[term]): values for term, values in self.columns.items() if renumbered[term]},
            [(codes, renumbered[old]) for codes, old in self.categories if renumbered[old].any()],
            None if self.sparse is None else self.sparse[:, terms[1:] - 1],
        )

    def overriding(self, columns: dict[int, Floats]) -> "Encoded":
        return replace(self, columns=self.columns | columns)

    def span(self, term: int) -> float | None:
        """The distance between a term's values, if it has just two."""
        if term in self.columns:
            values = self.columns[term]
        elif self.block is not None:
            values = self.block[:, term - 1]
        elif self.sparse is not None:
            values = self.sparse[:, [term - 1]].toarray()[:, 0]
        else:
            return 1.0
        low, high = values.min(), values.max()
        return float(high) - float(low) if np.all((values == low) | (values == high)) else None


def encode(schema: Schema, inputs: Inputs, rows: int) -> Encoded:
    """`inputs` must be the rows that the schema was learnt from."""
    size = 1 + len(schema.term_means)
    if isinstance(inputs, Matrix):
        if isinstance(inputs.values, np.ndarray):
            return Encoded(rows, size, block=inputs.values)
        return _encode_sparse(inputs.values)
    encoded = Encoded(rows, size)
    for (feature, span), column in zip(schema.spans(), inputs, strict=True):
        first = span.start + 1
        if isinstance(feature, NumberFeature) and isinstance(column, NumberColumn):
            encoded.columns[first] = column.values
            if feature.missing_share:
                gaps = np.isnan(column.values)
                # A column of 1 or blank must stay constant, though its mean may be off by rounding.
                low, high = np.fmin.reduce(column.values), np.fmax.reduce(column.values)
                fill = np.fmin(np.fmax(np.float64(feature.mean), low), high)
                encoded.columns[first] = np.where(gaps, fill, column.values)
                encoded.columns[first + 1] = gaps.astype(np.float32)
        elif isinstance(feature, CategoryFeature) and isinstance(column, CategoryColumn):
            encoded.categories.append((column.codes, _terms_by_code(feature, column, first)))
    return encoded


def _terms_by_code(feature: CategoryFeature, column: CategoryColumn, first: int) -> Ints:
    terms = np.where(feature.term_of_code < 0, 0, first + feature.term_of_code).astype(np.int32)
    if len(feature.levels) == len(column.levels):
        return terms
    # A fold lacks some of the column's levels.
    known = dict(zip(feature.levels, terms.tolist(), strict=False))
    return np.array([*(known.get(level, 0) for level in column.levels), terms[-1]], dtype=np.int32)


def _encode_sparse(matrix: csr_array) -> Encoded:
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
    return Encoded(rows, 1 + width, columns=dict(zip((full + 1).tolist(), dense, strict=True)), sparse=matrix)
