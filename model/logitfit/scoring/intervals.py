"""Wald confidence intervals for rows' probabilities."""

from statistics import NormalDist

import numpy as np

from logitfit.base.memory import reserve
from logitfit.data import Floats, Ints
from logitfit.model.records import Covariance, Equation
from logitfit.terms.blocks import AVERAGE, Blocks, Dense
from logitfit.values.columns import Inputs


class Intervals:
    """Holds the covariance by category code, so that a row costs its features squared, not its terms."""

    def __init__(self, equation: Equation, covariance: Covariance) -> None:
        self._equation, self._triangle = equation, covariance.centred
        self._means = np.append(0, equation.encoding.means)
        self._covariance: Floats | None = None

    def bounds(self, inputs: Inputs, margins: Floats, level: float) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore", invalid="ignore"):
            error = np.nan_to_num(self._standard_errors(inputs, len(margins)), nan=np.inf)
            reach = -NormalDist().inv_cdf((1 - level) / 2) * error
            low, high = margins - reach, margins + reach
        return self._equation.probabilities(low), self._equation.probabilities(high)

    def _arranged(self, blocks: Blocks, numbers: Ints) -> Floats:
        """With a row and a column for each of `numbers`, and then for each code of each indexed block."""
        size = blocks.size
        # The matrix, half arranged by code, and the pieces and the result of arranging the other half.
        reserve(4 * 8 * (size + 3 * len(blocks.indexed)) ** 2, f"Intervals from {size - 1:,} terms")
        matrix = np.zeros((size, size))
        # Row by row, so that other threads get a turn while millions of values are converted.
        for row in range(size):
            start = row * (row + 1) // 2
            matrix[row, : row + 1] = matrix[: row + 1, row] = self._triangle[start : start + row + 1]

        def by_code(matrix: Floats, columns: Ints) -> Floats:
            own = columns[columns > 0]
            centred: Floats = matrix[columns] * (columns > 0)[:, None] - self._means[own] @ matrix[own]
            centred[columns == AVERAGE] = 0
            return centred

        for _ in range(2):
            matrix = np.vstack([matrix[numbers], *(by_code(matrix, each) for _, each in blocks.indexed)]).T
        return matrix

    def _standard_errors(self, inputs: Inputs, rows: int) -> Floats:
        blocks = self._equation.encoding.encode(inputs, rows)
        stored = [*blocks.dense, *(Dense(first, values.toarray()) for first, values in blocks.sparse)]
        columns = np.concatenate([[0], *(first + np.arange(values.shape[1]) for first, values in stored)])
        numbers = np.vstack([np.ones(rows), *(values.T for _, values in stored)]) - self._means[columns, None]
        if (covariance := self._covariance) is None:
            covariance = self._covariance = self._arranged(blocks, columns)
        starts = np.cumsum([count := len(columns), *(len(each.columns) for each in blocks.indexed)])
        positions = [each.codes + start for each, start in zip(blocks.indexed, starts, strict=False)]
        # Each row is scaled to at most 1, since the square of a large value would overflow.
        scale = np.abs(numbers).max(axis=0)
        numbers /= scale
        variance = np.einsum("ij,ij->j", covariance[:count, :count] @ numbers, numbers)
        for index, position in enumerate(positions):
            earlier = sum(covariance[position, other] for other in positions[:index])
            variance += (covariance[position, position] + 2 * earlier) / scale / scale
            variance += 2 * np.einsum("ji,ij->j", covariance[position, :count], numbers) / scale
        return np.asarray(scale * np.sqrt(np.maximum(variance, 0)))
