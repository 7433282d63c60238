"""A piecewise polynomial in some inputs: the one expression that every term of a formula lowers to."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitfit.data import Floats, Vector
from logitfit.formula.transforms import Transform, as_held, transformed
from logitfit.values.columns import CategoryColumn, Column, NumberColumn

type Located = tuple[Vector, Vector]
"""Each value's cell, and its position within that."""
# Up to this many, comparing with each edge is faster than a binary search.
_FEW_EDGES = 32


class LevelAxis(NamedTuple):
    """Its cells are a category's codes: the levels, a gap, and the average."""

    cells: int
    degree: int = 0

    def locate(self, column: Column) -> Located:
        assert isinstance(column, CategoryColumn)
        return column.codes, 0.0


class NumberAxis(NamedTuple):
    """Its cells are the intervals between the edges, closed on the right; each special code; and a gap.

    Edges apply to the transformed value u. A position is (u − the interval's origin) / scale.
    """

    transforms: tuple[Transform, ...]
    edges: tuple[float, ...]
    origins: tuple[float, ...]
    scale: float
    special: tuple[float, ...]
    degree: int

    @property
    def cells(self) -> int:
        return len(self.origins) + len(self.special) + 1

    def locate(self, column: Column) -> Located:
        """A value outside a function's domain counts as a gap, so callers refuse those first."""
        assert isinstance(column, NumberColumn)
        raw = column.values.astype(float, copy=False)
        values = transformed(raw, self.transforms)
        cells: Any
        if len(self.edges) <= _FEW_EDGES:
            cells = sum((values > edge for edge in self.edges), np.zeros(len(raw), np.uint8)).astype(np.intp)
        else:
            cells = np.searchsorted(self.edges, values)
        cells[np.isnan(values)] = self.cells - 1
        if self.special:
            nearest = np.searchsorted((codes := as_held(self.special, column.values))[:-1], raw)
            np.putmask(cells, codes.take(nearest) == raw, len(self.origins) + nearest)
        if not self.degree:
            return cells, 0.0
        with np.errstate(over="ignore", invalid="ignore"):
            positions = (values - np.take(self.origins, cells, mode="clip")) / self.scale
        positions[cells >= len(self.origins)] = 0
        return cells, positions.clip(-1e300, 1e300, out=positions)

    def locate_one(self, value: float | None) -> Located:
        """As `locate` does, to the last bit. Raises LookupError outside a function's domain."""
        if value is None:
            return self.cells - 1, 0.0
        if (value := float(value)) in self.special:
            return len(self.origins) + self.special.index(value), 0.0
        if self.transforms and math.isnan(value := float(transformed(np.array([value]), self.transforms)[0])):
            raise LookupError
        cell = bisect_left(self.edges, value)
        return cell, (value - self.origins[cell]) / self.scale


type Axis = LevelAxis | NumberAxis


@dataclass(frozen=True, kw_only=True)
class Piecewise:
    axes: list[Axis]
    """One for each of the term's inputs."""
    table: Floats
    """The coefficients, by each axis's power and then by each axis's cell."""
    average: float

    def at(self, located: Sequence[Located], scale: float = 1.0) -> Floats:
        cells = np.ravel_multi_index([cells for cells, _ in located], self.table.shape[len(self.axes) :])
        by_cell = self.table.reshape(*self.table.shape[: len(self.axes)], -1) * scale
        found: Floats = horner(by_cell.take(cells, axis=-1), [position for _, position in located])
        return found

    @cached_property
    def by_cell(self) -> Any:
        """As nested lists, by cells and then by powers."""
        count = len(self.axes)
        return np.moveaxis(self.table, range(count), range(count, 2 * count)).tolist()


def horner(coefficients: Any, positions: Sequence[Vector]) -> Vector:
    """The polynomial whose coefficients are by each position's power."""
    position, *rest = positions
    total = None
    for each in coefficients[::-1]:
        part = horner(each, rest) if rest else each
        total = part if total is None else total * position + part
    return total
