"""A row's margin: its log-odds, or under `ols` its unclipped probability."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from logitfit.base.memory import reserve
from logitfit.base.threads import map_large
from logitfit.data import Floats, Ints, Matrix
from logitfit.inputs.schema import CategoryEffect, CategoryFeature, Schema
from logitfit.model.records import Equation
from logitfit.values.columns import CategoryColumn, Column, Inputs, take_inputs

# Short enough that the running sum stays in the processor's cache.
_BLOCK_ROWS = 32_768
# A power of two, so that scaling by it changes no digit.
_SHRINK = 2.0**-600


class Effects:
    """What each feature adds to the margin, as arrays in the order of the schema."""

    def __init__(self, equation: Equation) -> None:
        self.equation = equation
        features = equation.schema.features
        beta = np.array(equation.beta, dtype=float)
        self.slopes = np.zeros(len(features))
        self.tables: dict[int, Floats] = {}
        """For each category, the effect of each code: its levels, a gap, and the average."""
        self.gaps: dict[int, float] = {}
        """For each number that had gaps in training, the effect of one."""
        self._averages: dict[int, float] = {}

        # A sparse model has up to a million plain numbers, too many to ask for an effect each.
        plain = np.array([f.type != "category" and not f.missing_share for f in features], dtype=bool)
        others = np.flatnonzero(~plain).tolist()
        widths = np.ones(len(features), dtype=int)
        widths[others] = [features[index].width for index in others]
        stops = np.cumsum(widths)
        self.slopes[plain] = beta[stops[plain] - 1]
        for index in others:
            effect = features[index].effect(beta[stops[index] - widths[index] : stops[index]])
            gap = effect.average if effect.gap is None else effect.gap
            self._averages[index] = effect.average
            if isinstance(effect, CategoryEffect):
                self.tables[index] = np.concatenate([effect.levels, [gap, effect.average]])
            else:
                self.slopes[index], self.gaps[index] = effect.slope, gap

    @cached_property
    def averages(self) -> Floats:
        """Each feature's mean effect in training."""
        reserve(3 * self.slopes.nbytes, f"Explaining {len(self.slopes):,} features")
        means = [0.0 if f.type == "category" else f.mean for f in self.equation.schema.features]
        averages = self.slopes * means
        averages[list(self._averages)] = list(self._averages.values())
        return averages

    @cached_property
    def lowest_averages(self) -> Ints:
        """The features, from the one whose absence from a sparse row raises the score most."""
        return np.argsort(self.averages, kind="stable")

    def of(self, index: int, column: Column, rows: slice = slice(None), scale: float = 1.0) -> Floats:
        """One feature's effect on each row. A gap where training had none takes the average."""
        if isinstance(column, CategoryColumn):
            return (self.tables[index] * scale).take(column.codes[rows])
        effect: Floats = np.multiply(column.values[rows], self.slopes[index] * scale, dtype=float)
        if np.isnan(effect.min(initial=0.0)):
            gap = self.gaps[index] if index in self.gaps else self.averages[index]
            np.putmask(effect, np.isnan(effect), gap * scale)
        return effect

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
            return total
        first = inputs[0]
        total = np.zeros(len(first.codes if isinstance(first, CategoryColumn) else first.values))

        @np.errstate(over="ignore", invalid="ignore")
        def add_block(start: int) -> None:
            rows = slice(start, start + _BLOCK_ROWS)
            block = total[rows]
            for index, column in enumerate(inputs):
                if scale != 1 or isinstance(column, CategoryColumn) or index in self.gaps:
                    block += self.of(index, column, rows, scale)
                else:
                    # A gap here is rare, so it is left to the second pass rather than looked for.
                    block += column.values[rows] * self.slopes[index]

        map_large(add_block, range(0, len(total), _BLOCK_ROWS), len(total) * len(inputs))
        return total


def margins(equation: Equation, inputs: Inputs, offset: Floats | None = None) -> Floats:
    return Effects(equation).margins(inputs, offset)


def sigmoid(log_odds: Floats) -> Floats:
    """Several times faster than SciPy's `expit`, since NumPy's `exp` is vectorised."""
    result: Floats = np.negative(log_odds, dtype=float)
    with np.errstate(over="ignore"):
        np.exp(result, out=result)
    result += 1.0
    np.reciprocal(result, out=result)
    return result


def probabilities(equation: Equation, margins: Floats) -> Floats:
    return np.clip(margins, 0.0, 1.0) if equation.estimator == "ols" else sigmoid(margins)


def recode(schema: Schema, inputs: Inputs) -> Inputs:
    """Re-express category codes in the levels of `schema`. A level that it lacks becomes the average."""
    if isinstance(inputs, Matrix):
        return inputs
    by_name = {column.name: column for column in inputs}
    columns = []
    for feature in schema.features:
        column = by_name[feature.name]
        if isinstance(feature, CategoryFeature) and isinstance(column, CategoryColumn):
            column = _recode_column(column, feature.levels)
        columns.append(column)
    return columns


def _recode_column(column: CategoryColumn, levels: list[str]) -> CategoryColumn:
    if column.levels == levels:
        return column
    code_of = {level: code for code, level in enumerate(levels)}
    gap, average = len(levels), len(levels) + 1
    codes = np.array([*(code_of.get(level, average) for level in column.levels), gap, average], np.int32)
    return replace(column, codes=codes.take(column.codes), levels=levels)
