"""Margins for plain rows, at a fraction of the cost of reading them column by column.

It refuses nothing. At any value that needs reading (a number as text, an unseen level, a date) or a
warning, it gives None, and the caller takes the general path, which holds all the rules.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from logitfit.data import Floats, Matrix
from logitfit.inputs.schema import CategoryFeature, Feature
from logitfit.scoring.margins import Effects
from logitfit.terms.piecewise import Axis, Located, NumberAxis, horner
from logitfit.values.columns import Inputs, NumberColumn
from logitfit.values.levels import level_text

# Past this many in all rows, whole columns are quicker.
_MOST_PIECES = 1000
_NUMBERS = {float, int}
_WRITTEN_AS_IS = {str, int}
_CELLS = {float, int, str, bool, type(None)}


class QuickScorer:
    def __init__(self, effects: Effects) -> None:
        self._effects, schema = effects, effects.equation.schema
        self._names, self._offset = [feature.name for feature in schema.features], schema.offset
        self._takes_names = not schema.has_gap_numbers and all(
            feature.type in ("number", "category") for feature in schema.features
        )
        self._takes_names &= schema.spelling(schema.offset or "").unit != "percent"
        self._takes_matrix = self._takes_names and not (effects.tables or effects.pieces or schema.offset)
        self._low, self._high = schema.usual_values
        with np.errstate(over="ignore"):
            self._never_overflows = 0 < np.abs(schema.usual_values * effects.slopes).sum() < 1e300
        # A feature's name, its slope or the effects of its levels, the effect of a gap, and its usual values.
        self._steps: list[tuple[str, float, dict[str, float] | None, float | None, float, float]] = []
        for index, (feature, slope) in enumerate(zip(schema.features, effects.slopes.tolist(), strict=True)):
            levels, gap = None, effects.gaps.get(index)
            if isinstance(feature, CategoryFeature):
                *by_level, gap, _ = effects.tables[index].tolist()
                levels = dict(zip(feature.levels, by_level, strict=True))
            low, high = schema.usual_values[:, index].tolist()
            self._steps.append(
                (feature.name, slope, levels, gap if feature.missing_share else None, low, high)
            )
        self._pieces = _Pieces(effects) if effects.pieces else None

    def _margins(self, inputs: Inputs, values: Floats) -> Floats | None:
        """`values` has a row for each row of the inputs."""
        if np.count_nonzero((values >= self._low) & (values <= self._high)) < values.size:
            return None
        effects = self._effects
        return (
            effects.total(inputs) + effects.equation.alpha
            if self._never_overflows
            else effects.margins(inputs)
        )

    def matrix(self, rows: list[Any] | Floats) -> Floats | None:
        """For lists as JSON gives them, or an array of finite numbers."""
        width = len(self._steps)
        if isinstance(rows, list):
            for row in rows:
                if type(row) is not list or len(row) != width or not _NUMBERS.issuperset(map(type, row)):
                    return None
        if not self._takes_matrix or len(rows[0]) != width:
            return None
        values = np.asarray(rows, dtype=float)
        return self._margins(Matrix(values), values)

    def batch(self, batch: pa.RecordBatch) -> Floats | None:
        """For a batch whose features are all numbers with no gaps."""
        if not (self._takes_matrix and batch.num_rows):
            return None
        try:
            tensor = batch.select(self._names).to_tensor(row_major=False)
        except pa.ArrowException, KeyError:
            return None
        values = tensor.to_numpy().T
        return (
            self._margins([*map(NumberColumn, self._names, values, strict=False)], values.T)
            if values.dtype == float
            else None
        )

    def named(self, rows: list[Any]) -> Floats | None:
        if not self._takes_names or len(rows) * len(self._effects.pieces) > _MOST_PIECES:
            return None
        try:
            margins = [self._margin(row) for row in rows]
        except LookupError:
            return None
        return np.array(margins) if math.isfinite(sum(margins)) else None

    def _margin(self, row: Any) -> float:
        """Sums in the same order as `Effects.margins`, so the two agree to the last bit."""
        if type(row) is not dict or not _CELLS.issuperset(map(type, row.values())):
            raise LookupError
        total = 0.0
        for name, slope, levels, gap, low, high in self._steps:
            value = row[name]
            kind = type(value)
            if levels is None and kind in _NUMBERS and low <= value <= high:
                total += value * slope
            elif levels is not None and value is not None:
                total += levels[str(value) if kind in _WRITTEN_AS_IS else level_text(value)]
            elif value is None and gap is not None:
                total += gap
            else:
                raise LookupError
        if self._pieces:
            total = self._pieces.added_to(total, row)
        offset = row[self._offset] if self._offset else 0.0
        if type(offset) not in _NUMBERS:
            raise LookupError
        return total + (offset + self._effects.equation.alpha)


class _Pieces:
    """A formula's other terms, for a row whose values have been checked."""

    def __init__(self, effects: Effects) -> None:
        features, numbers = effects.equation.schema.features, dict[tuple[int, Axis], int]()
        self._terms = [
            (
                [numbers.setdefault(key, len(numbers)) for key in zip(places, each.axes, strict=True)],
                each.by_cell,
            )
            for places, each in effects.pieces
        ]
        self._axes = [(features[place].name, _locator(features[place], axis)) for place, axis in numbers]

    def added_to(self, total: float, row: dict[str, Any]) -> float:
        located = [locate(row[name]) for name, locate in self._axes]
        for axes, coefficients in self._terms:
            positions = []
            for axis in axes:
                cell, position = located[axis]
                coefficients = coefficients[cell]
                positions.append(position)
            total += horner(coefficients, positions)
        return total


def _locator(feature: Feature, axis: Axis) -> Callable[[Any], Located]:
    if isinstance(axis, NumberAxis):
        return axis.locate_one
    assert isinstance(feature, CategoryFeature)
    by_text = {level: (code, 0.0) for code, level in enumerate([*feature.levels, None])}
    return lambda value: by_text[
        None if value is None else str(value) if type(value) in _WRITTEN_AS_IS else level_text(value)
    ]
