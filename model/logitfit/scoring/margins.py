"""A row's margin: its log-odds, or in the linear family its unclipped probability."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from logitfit.base.threads import map_large
from logitfit.data import Floats, Ints, Matrix
from logitfit.inputs.schema import CategoryFeature
from logitfit.inputs.selection import pick_columns
from logitfit.model.records import Equation
from logitfit.terms.expressions import Lookup, Slopes, Weighted
from logitfit.terms.piecewise import Axis, Located, Piecewise
from logitfit.values.columns import CategoryColumn, Column, Inputs, NumberColumn, VectorColumn, take_inputs

# Short enough that the running sum stays in the processor's cache.
_BLOCK_ROWS = 32_768
# A power of two, so that scaling by it changes no digit.
_SHRINK = 2.0**-600


class Effects:
    """What each feature adds to the margin, as arrays in the order of the schema."""

    def __init__(self, equation: Equation) -> None:
        self.equation = equation
        self.slopes: Floats = np.zeros(len(equation.schema.features))
        self.averages: Floats = np.zeros(len(self.slopes))
        """Each feature's mean effect in training."""
        self.tables: dict[int, Floats] = {}
        """For each category, the effect of each code: its levels, a gap, and the average."""
        self.gaps: dict[int, float] = {}
        """For each number that had gaps in training, the effect of one."""
        self.weighted: dict[int, Weighted] = {}
        """For each list or text."""
        self.pieces: list[tuple[Sequence[int], Piecewise]] = []
        """A formula's other terms, each with the places of its inputs."""
        for index, feature in enumerate(equation.schema.features if not equation.encoding.is_plain else ()):
            # An input that only products use, or no term at all, adds nothing by itself.
            if isinstance(feature, CategoryFeature):
                self.tables[index] = np.zeros(len(feature.levels) + 2)
            elif feature.missing_share:
                self.gaps[index] = 0.0
        for places, expression in equation.encoding.lower(equation.beta):
            if isinstance(expression, Piecewise):
                self.pieces.append((places, expression))
                continue
            if isinstance(expression, Slopes):
                self.slopes, self.averages = expression.slopes, expression.averages
                continue
            [index], gap = places, expression.gap
            self.averages[index] = average = expression.average
            if isinstance(expression, Weighted):
                self.weighted[index] = expression
            elif isinstance(expression, Lookup):
                self.tables[index] = np.append(expression.levels, [average if gap is None else gap, average])
            else:
                self.slopes[index] = expression.slope
                self.gaps |= {} if gap is None else {index: gap}

    @cached_property
    def lowest_averages(self) -> Ints:
        """The features, from the one whose absence from a sparse row raises the score most."""
        return np.argsort(self.averages, kind="stable")

    def of(self, index: int, column: Column, rows: slice = slice(None), scale: float = 1.0) -> Floats:
        """One feature's effect on each row. A gap where training had none takes the average."""
        if isinstance(column, CategoryColumn):
            return (self.tables[index] * scale).take(column.codes[rows])
        if not isinstance(column, NumberColumn):
            return self.weighted[index].at(column.take(rows), scale)
        effect: Floats = np.multiply(column.values[rows], self.slopes[index] * scale, dtype=float)
        if np.isnan(effect.min(initial=0.0)):
            gap = self.gaps[index] if index in self.gaps else self.averages[index]
            np.putmask(effect, np.isnan(effect), gap * scale)
        return effect

    def as_profiled(self, index: int, column: Column) -> NumberColumn | CategoryColumn:
        """A list or a text has no values to bin, so its effect stands in."""
        if isinstance(column, NumberColumn | CategoryColumn):
            return column
        with np.errstate(over="ignore", invalid="ignore"):
            effect = np.nan_to_num(self.of(index, column)).clip(-1e290, 1e290).round(12)
        return NumberColumn(
            column.name, np.where(isinstance(column, VectorColumn) and column.gaps, np.nan, effect)
        )

    def alone(self, index: int, column: Column) -> Floats:
        """Of the terms that have no other input, less their average."""
        total: Floats = self.of(index, column) - self.averages[index]
        for places, piecewise in self.pieces:
            if set(places) == {index}:
                total += piecewise.at([axis.locate(column) for axis in piecewise.axes]) - piecewise.average
        return total

    def of_pieces(self, inputs: Inputs, scale: float = 1.0) -> Iterator[Floats]:
        """Each one's effect on each row."""
        located: dict[tuple[int, Axis], Located] = {}
        for places, piecewise in self.pieces:
            keys = list(zip(places, piecewise.axes, strict=True))
            for place, axis in keys:
                if (place, axis) not in located:
                    located[place, axis] = axis.locate(*pick_columns(self.equation.schema, inputs, [place]))
            yield piecewise.at([located[key] for key in keys], scale)

    def margins(self, inputs: Inputs, offset: Floats | None = None, rows: int | None = None) -> Floats:
        """Always finite. `rows` is needed only for a model with no features."""
        shift = self.equation.alpha if offset is None else np.add(offset, self.equation.alpha, dtype=float)
        with np.errstate(over="ignore", invalid="ignore"):
            total = self.total(inputs) if inputs else np.zeros(rows or 0)
            if not np.isfinite(total.sum()):
                # A second pass, scaled down: terms that overflow with opposite signs have summed to NaN.
                again = np.flatnonzero(~np.isfinite(total))
                total[again] = self.total(take_inputs(inputs, again), _SHRINK) / _SHRINK
            total += shift
            return total if np.isfinite(total.sum()) else np.nan_to_num(total)

    def total(self, inputs: Inputs, scale: float = 1.0) -> Floats:
        """Of the features' effects, which may overflow."""
        total: Floats
        if isinstance(inputs, Matrix):
            slopes = self.slopes if scale == 1 else self.slopes * scale
            if isinstance(inputs.values, csr_array):
                total = inputs.values @ slopes
            else:
                # Unlike BLAS, einsum rounds a row the same way wherever it stands in the batch.
                total = np.einsum("ij,j->i", inputs.values, slopes)
            return sum(self.of_pieces(inputs, scale), total)
        total = np.zeros(inputs[0].rows)

        @np.errstate(over="ignore", invalid="ignore")
        def add_block(start: int) -> None:
            rows = slice(start, start + _BLOCK_ROWS)
            block = total[rows]
            for index, column in enumerate(inputs):
                if scale != 1 or not isinstance(column, NumberColumn) or index in self.gaps:
                    block += self.of(index, column, rows, scale)
                else:
                    # A gap here is rare, so it is left to the second pass rather than looked for.
                    block += column.values[rows] * self.slopes[index]
            for effect in (
                self.of_pieces([column.take(rows) for column in inputs], scale) if self.pieces else ()
            ):
                block += effect

        cells = len(total) * (len(inputs) + 10 * len(self.pieces))
        map_large(add_block, range(0, len(total), _BLOCK_ROWS), cells)
        return total
