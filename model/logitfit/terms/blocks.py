"""A design matrix on the host, as dense, indexed and sparse blocks side by side.

Columns are numbered as coefficients are, and column 0 is the intercept, which no block stores.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from logitfit.base.threads import map_large
from logitfit.data import Bools, Floats, Ints

AVERAGE = -1
"""For a level that training never saw: each column of its block is then at its mean."""


class Dense(NamedTuple):
    """It takes the place of any earlier block's column of the same number."""

    first: int
    values: Floats
    """A row for each row."""


class Indexed(NamedTuple):
    """A 1 in at most one column of each row."""

    codes: Ints
    columns: Ints
    """The column of each code, 0 if it has none, or at scoring AVERAGE."""


class Sparse(NamedTuple):
    first: int
    values: csr_array


type Block = Dense | Indexed | Sparse


@dataclass(frozen=True)
class Blocks:
    rows: int
    size: int
    """The number of columns, the intercept included."""
    dense: list[Dense]
    indexed: list[Indexed]
    sparse: list[Sparse]

    @staticmethod
    def of(rows: int, size: int, blocks: Iterable[Block]) -> Blocks:
        found = list(blocks)
        return Blocks(
            rows,
            size,
            [block for block in found if isinstance(block, Dense)],
            [block for block in found if isinstance(block, Indexed)],
            [block for block in found if isinstance(block, Sparse)],
        )

    @property
    def _matrices(self) -> list[Any]:
        """Where two have one column, the later counts."""
        return [*self.sparse, *self.dense]

    @cached_property
    def dense_columns(self) -> Ints:
        """In the order of the blocks."""
        spans = (range(first, first + values.shape[1]) for first, values in self.dense)
        return np.array([column for span in spans for column in span], dtype=int)

    @cached_property
    def is_plain_matrix(self) -> bool:
        """Whether all columns are dense, and in order."""
        return np.array_equal(self.dense_columns, np.arange(1, self.size))

    @cached_property
    def is_dense(self) -> Bools:
        dense: Bools = np.arange(self.size) == 0
        dense[self.dense_columns] = True
        return dense

    @cached_property
    def sparse_lengths(self) -> Ints:
        """How many sparse entries each row has."""
        return sum((np.diff(values.indptr) for _, values in self.sparse), np.zeros(self.rows, np.int32))

    @cached_property
    def sparse_entries(self) -> int:
        return sum(values.nnz for _, values in self.sparse)

    @property
    def entries_per_row(self) -> float:
        """Of the blocks that are not dense."""
        return len(self.indexed) + self.sparse_entries / self.rows

    @property
    def cells(self) -> int:
        return int(self.rows * (len(self.dense_columns) + self.entries_per_row))

    @cached_property
    def is_float32(self) -> bool:
        return bool(self.dense) and all(values.dtype == np.float32 for _, values in self.dense)

    def take(self, rows: Ints | slice) -> Blocks:
        count = len(range(self.rows)[rows] if isinstance(rows, slice) else rows)
        # Each value gathered is a miss of the cache, which is worth many that are read in order.
        cells = 0 if isinstance(rows, slice) else 10 * count * (len(self.dense) - 1)
        return Blocks(
            count,
            self.size,
            map_large(lambda block: Dense(block.first, block.values[rows]), self.dense, cells),
            [Indexed(codes[rows], columns) for codes, columns in self.indexed],
            [Sparse(first, values[rows]) for first, values in self.sparse],
        )

    def select(self, columns: Ints) -> Blocks:
        """Only `columns`, which are sorted and start with the intercept, numbered afresh."""
        renumbered = np.zeros(self.size, np.int32)
        renumbered[columns] = np.arange(len(columns))
        kept: list[Block] = [
            Indexed(codes, renumbered[old]) for codes, old in self.indexed if renumbered[old].any()
        ]
        for block in self._matrices:
            new = renumbered[block.first :][: block.values.shape[1]]
            if len(places := np.flatnonzero(new)):
                values = block.values if new.all() else block.values[:, places]
                kept.append(block._replace(first=int(new[places[0]]), values=values))
        return Blocks.of(self.rows, len(columns), kept)

    def overriding(self, columns: dict[int, Floats]) -> Blocks:
        added = (Dense(column, values[:, None]) for column, values in columns.items())
        kept = (block for block in self.dense if block.first not in columns or block.values.shape[1] > 1)
        return replace(self, dense=[*kept, *added])

    def all_dense(self) -> Blocks:
        """The same columns as one dense block, in order."""
        values = np.zeros(
            (self.size, self.rows), np.float32 if self.is_float32 and not self.sparse else float
        )
        for codes, columns in self.indexed:
            values[columns.take(codes), np.arange(self.rows)] = 1
        for first, block in self._matrices:
            values[first:][: block.shape[1]] = (block.toarray() if isinstance(block, csr_array) else block).T
        return Blocks.of(self.rows, self.size, [Dense(1, values[1:].T)])

    def span(self, column: int) -> float | None:
        """The distance between a column's values, if it has just two."""
        for first, matrix in reversed(self._matrices):
            if 0 <= column - first < matrix.shape[1]:
                values = matrix[:, [column - first]]
                values = values.toarray() if isinstance(values, csr_array) else values
                low, high = values.min(), values.max()
                return float(high) - float(low) if np.all((values == low) | (values == high)) else None
        return 1.0

    def entries(self) -> csr_array:
        """The indexed and the sparse blocks as one matrix. Its column 0 means nothing."""
        shape, depth = (self.rows, self.size), len(self.indexed)
        found = np.array([columns.take(codes) for codes, columns in self.indexed], np.int32).T.ravel()
        total = csr_array((np.ones(len(found)), found, depth * np.arange(self.rows + 1)), shape)
        for first, values in self.sparse:
            total = total + csr_array((values.data, values.indices + first, values.indptr), shape)
        return total
