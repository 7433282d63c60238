"""Wald confidence intervals for rows' probabilities."""

from statistics import NormalDist

import numpy as np

from logitfit.base.memory import reserve
from logitfit.data import Floats, Ints
from logitfit.inputs.schema import CategoryFeature
from logitfit.model.records import Covariance, Equation
from logitfit.scoring.columns import pick_columns
from logitfit.scoring.margins import probabilities
from logitfit.values.columns import CategoryColumn, Inputs


class Intervals:
    """Holds the covariance by category code, so that a row costs its features squared, not its terms."""

    def __init__(self, equation: Equation, covariance: Covariance) -> None:
        self._equation = equation
        size = len(equation.beta) + 1
        # The matrix, half arranged by code, and the pieces and the result of arranging the other half.
        coded = size + 3 * sum(isinstance(feature, CategoryFeature) for feature in equation.schema.features)
        reserve(4 * 8 * coded**2, f"Intervals from {size - 1:,} terms")
        matrix = np.zeros((size, size))
        # Row by row, so that other threads get a turn while millions of values are converted.
        for row in range(size):
            start = row * (row + 1) // 2
            matrix[row, : row + 1] = matrix[: row + 1, row] = covariance.centred[start : start + row + 1]
        self._covariance = self._by_code(self._by_code(matrix).T)

    def bounds(self, inputs: Inputs, margins: Floats, level: float) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore", invalid="ignore"):
            error = np.nan_to_num(self._standard_errors(inputs, len(margins)), nan=np.inf)
            reach = -NormalDist().inv_cdf((1 - level) / 2) * error
            low, high = margins - reach, margins + reach
        return probabilities(self._equation, low), probabilities(self._equation, high)

    def _by_code(self, matrix: Floats) -> Floats:
        """From a row for each term to the intercept's, the numbers', then one for each category code."""
        numbers, categories = [matrix[:1]], []
        for feature, span in self._equation.schema.spans():
            terms = matrix[1:][span]
            if not isinstance(feature, CategoryFeature):
                numbers.append(terms)
                continue
            zero = np.zeros((1, matrix.shape[1]))
            centred = np.vstack([terms, zero])[feature.term_of_code] - np.dot(feature.term_means, terms)
            categories += [centred[:-1], centred[-1:] if feature.missing_share else zero, zero]
        return np.vstack(numbers + categories)

    def _standard_errors(self, inputs: Inputs, rows: int) -> Floats:
        numbers, positions = self._encode(inputs, rows)
        # Each row is scaled to at most 1, since the square of a large value would overflow.
        scale = np.abs(numbers).max(axis=0)
        numbers /= scale
        count, covariance = len(numbers), self._covariance
        variance = np.einsum("ij,ij->j", covariance[:count, :count] @ numbers, numbers)
        for index, position in enumerate(positions):
            earlier = sum(covariance[position, other] for other in positions[:index])
            variance += (covariance[position, position] + 2 * earlier) / scale / scale
            variance += 2 * np.einsum("ji,ij->j", covariance[position, :count], numbers) / scale
        return np.asarray(scale * np.sqrt(np.maximum(variance, 0)))

    def _encode(self, inputs: Inputs, rows: int) -> tuple[Floats, list[Ints]]:
        """The centred numeric terms, and each category's place in the covariance."""
        schema = self._equation.schema
        numbers, positions, start = [np.ones(rows)], [], 0
        columns = pick_columns(schema, inputs, range(len(schema.features)))
        for feature, column in zip(schema.features, columns, strict=True):
            if isinstance(column, CategoryColumn):
                positions.append(column.codes.astype(np.intp) + start)
                start += len(column.levels) + 2
            elif not isinstance(feature, CategoryFeature):
                gaps = np.isnan(column.values)
                numbers.append(np.where(gaps, 0.0, np.subtract(column.values, feature.mean, dtype=float)))
                if feature.missing_share:
                    numbers.append(gaps - feature.missing_share)
        return np.array(numbers), [position + len(numbers) for position in positions]
