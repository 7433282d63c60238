"""A term of a formula: one basis, or every product of the columns of several."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array, vstack

from logitfit.data import Floats, Ints
from logitfit.formula.expansion import MAX_ORDER
from logitfit.terms.bases.basis import Entries, NumberBasis, Pieces
from logitfit.terms.bases.curves import Line, NaturalSpline, Polynomial
from logitfit.terms.bases.smooth import Bins, CommonValues, Groups, Hats
from logitfit.terms.bases.steps import Cut, Levels, Marks
from logitfit.terms.blocks import Block, Dense, Sparse
from logitfit.terms.piecewise import Located, Piecewise
from logitfit.terms.term import Term
from logitfit.values.columns import Column

StoredBasis = Line | Polynomial | NaturalSpline | Levels | Cut | Marks | Hats | CommonValues | Bins | Groups

MOST_COEFFICIENTS = 1 << 20
"""Of the piecewise polynomials that the terms of one model lower to."""
_ENTRIES_AT_ONCE = 1 << 17


@dataclass(frozen=True, kw_only=True)
class ProductTerm(Term):
    """Its first basis's columns vary fastest, as in R."""

    kind: Literal["product"] = "product"
    inputs: list[str]
    bases: list[StoredBasis]
    """One for each input."""
    column_means: list[float] = field(default_factory=list)

    @property
    def is_shrunken(self) -> bool:
        return self.bases[0].is_smooth

    def takes(self, features: Sequence[Any]) -> bool:
        pairs = list(zip(self.bases, features, strict=False))
        if not (
            0 < len(self.bases) == len(features) <= MAX_ORDER
            and all(basis.takes(each) for basis, each in pairs)
        ):
            return False
        widths = self.widths(features)
        has_means = [len(basis.means) for basis in self.bases] == widths
        return has_means and 0 < len(self.column_means) == math.prod(widths)

    def label(self, features: Sequence[Any]) -> str:
        return ":".join(basis.heading(each) for basis, each in zip(self.bases, features, strict=True))

    def names(self, features: Sequence[Any]) -> list[str]:
        by_basis = [
            [basis.label(each) + (f"[{suffix}]" if suffix else "") for suffix in basis.suffixes(each)]
            for basis, each in zip(self.bases, features, strict=True)
        ]
        return [":".join(reversed(parts)) for parts in product(*reversed(by_basis))]

    def means(self, features: Sequence[Any]) -> list[float]:
        return self.column_means

    def unmarked_width(self, features: Sequence[Any]) -> int:
        [basis] = self.bases
        return len(basis.own_suffixes()) if isinstance(basis, NumberBasis) else 0

    def widths(self, features: Sequence[Any]) -> list[int]:
        return [len(basis.suffixes(each)) for basis, each in zip(self.bases, features, strict=True)]

    def pieces(self, features: Sequence[Any]) -> list[Pieces]:
        return [basis.pieces(each) for basis, each in zip(self.bases, features, strict=True)]

    def coefficient_count(self, features: Sequence[Any]) -> int:
        return math.prod(each.axis.cells * (each.axis.degree + 1) for each in self.pieces(features))

    def entries_per_row(self, features: Sequence[Any]) -> int:
        return math.prod(len(each.columns) for each in self.pieces(features))

    def is_dense(self, features: Sequence[Any]) -> bool:
        return 4 * self.entries_per_row(features) > math.prod(self.widths(features))

    def row_bytes(self, features: Sequence[Any]) -> int:
        """Of its block, of the copies on the way, and of its tiles."""
        if self.is_dense(features):
            return 16 * math.prod(self.widths(features))
        # At worst, the rows that lack one input lack the others too.
        entries = most = float(self.entries_per_row(features))
        sides = zip(self.bases, self.pieces(features), self.widths(features), strict=True)
        for basis, pieces, width in sorted(sides, key=lambda side: -side[0].averaged_share):
            more = most * width / len(pieces.columns)
            entries, most = entries + basis.averaged_share * more, most + more
        return int(40 * entries)

    def with_means(self, features: Sequence[Any], values: Sequence[Column], shares: Floats) -> ProductTerm:
        bases = [
            basis.with_means(feature, column, shares)
            for basis, feature, column in zip(self.bases, features, values, strict=True)
        ]
        term = replace(self, bases=bases, column_means=bases[0].means)
        if len(bases) == 1:
            return term
        width = math.prod(self.widths(features))
        parts = (found.means(shares[rows], width) for rows, found in term._entries(features, values))
        return replace(term, column_means=sum(parts, np.zeros(width)).tolist())

    def encode(self, features: Sequence[Any], values: Any, first: int) -> Iterable[Block]:
        width = len(self.column_means)
        parts = ((rows, as_matrix(found, width)) for rows, found in self._entries(features, values))
        if not self.is_dense(features):
            places, matrices = zip(*parts, strict=True)
            matrix = csr_array(vstack(matrices, format="csr"))
            if not all(isinstance(each, slice) for each in places):
                numbers = np.arange(values[0].rows)
                matrix = matrix[np.argsort(np.concatenate([numbers[each] for each in places]), kind="stable")]
            return [Sparse(first, matrix)]
        # Shrunken columns lie between 0 and 1, and their rounding is nothing beside a prior's pull.
        dense = np.empty((values[0].rows, width), np.float32 if self.is_shrunken else float, order="F")
        for rows, part in parts:
            dense[rows] = part.toarray(order="F")
        return [Dense(first, dense)]

    def lower(self, features: Sequence[Any], beta: Floats, means: Floats) -> Piecewise:
        pieces, table = self.pieces(features), beta.reshape(self.widths(features), order="F")
        for each in pieces:
            table = each.combine(table)
        by_powers_first = table.transpose([*range(0, table.ndim, 2), *range(1, table.ndim, 2)])
        axes, average = [each.axis for each in pieces], float(means @ beta)
        return Piecewise(axes=axes, table=np.ascontiguousarray(by_powers_first), average=average)

    def along(self, features: Sequence[Any], values: Sequence[Column | None]) -> Floats:
        """Its columns, less what they are with each basis at its means. An input that is None stays there."""
        pieces, rows = self.pieces(features), next(column.rows for column in values if column)
        at_means = [each.at_means(np.ones(rows)) for each in pieces]
        found = [
            each.entries(each.axis.locate(column)) if column else still
            for each, column, still in zip(pieces, values, at_means, strict=True)
        ]
        widths, width = self.widths(features), len(self.column_means)
        here, centre = (as_matrix(crossed(each, widths), width).toarray() for each in (found, at_means))
        return np.asarray(here - centre)

    def _entries(
        self, features: Sequence[Any], values: Sequence[Column]
    ) -> Iterator[tuple[slice | Ints, Entries]]:
        """For some rows at a time, which keeps the work in cache."""
        pieces, step = self.pieces(features), max(256, _ENTRIES_AT_ONCE // self.entries_per_row(features))
        widths = [len(each.means) for each in pieces]
        for start in range(0, max(1, values[0].rows), step):
            rows = slice(start, start + step)
            located = [
                each.axis.locate(column.take(rows)) for each, column in zip(pieces, values, strict=True)
            ]
            for some in _alike_in_gaps(pieces, located):
                found = (
                    each.entries((cells[some], positions[some] if np.ndim(positions) else positions))
                    for each, (cells, positions) in zip(pieces, located, strict=True)
                )
                yield rows if isinstance(some, slice) else start + some, crossed(found, widths)


def _alike_in_gaps(pieces: list[Pieces], located: list[Located]) -> Iterator[slice | Ints]:
    """A row at a basis's means has an entry for each of its columns, so it is kept apart from the others."""
    gaps = [each.averaged.take(cells) for each, (cells, _) in zip(pieces, located, strict=True)]
    if not any(each.any() for each in gaps):
        yield slice(None)
        return
    patterns = np.ravel_multi_index(gaps, [2] * len(gaps))
    for pattern in np.flatnonzero(np.bincount(patterns)):
        rows = np.flatnonzero(patterns == pattern)
        depths = (
            len(each.columns) + len(each.means) * gap[rows[0]] for each, gap in zip(pieces, gaps, strict=True)
        )
        step = max(1, _ENTRIES_AT_ONCE // math.prod(depths))
        yield from np.split(rows, range(step, len(rows), step))


def crossed(by_basis: Iterable[Entries], widths: list[int]) -> Entries:
    (columns, values), *others = by_basis
    for count, other in enumerate(others, 1):
        shape = len(columns) * len(other.columns), -1
        columns = (other.columns[:, None] * math.prod(widths[:count]) + columns).reshape(shape)
        with np.errstate(over="ignore", invalid="ignore"):
            values = (other.values[:, None] * values).reshape(shape)
    return Entries(columns, values)


def as_matrix(entries: Entries, width: int) -> csr_array:
    depth, rows = entries.values.shape
    starts = np.arange(rows + 1, dtype=np.int32) * depth
    matrix = csr_array(
        (entries.values.T.ravel(), entries.columns.T.astype(np.int32).ravel(), starts), (rows, width)
    )
    matrix.eliminate_zeros()
    return matrix
