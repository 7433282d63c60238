"""What a fitted term adds to a row's margin. Scoring, SQL and ONNX are all made from these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from logitfit.data import Floats
from logitfit.terms.piecewise import Piecewise
from logitfit.values.columns import TextColumn, VectorColumn


@dataclass(frozen=True, kw_only=True)
class Slope:
    """A value adds `slope * value`, and a gap adds `gap`, if training had any."""

    slope: float
    gap: float | None = None
    average: float = 0.0
    """Over the training rows."""


@dataclass(frozen=True, kw_only=True)
class Lookup:
    """A level adds its entry in `levels`, and a gap adds `gap`, if training had any."""

    levels: Floats
    gap: float | None
    average: float


@dataclass(frozen=True, kw_only=True)
class Slopes:
    """A `Slope` with no gap for each of many inputs."""

    slopes: Floats
    averages: Floats


@dataclass(frozen=True, kw_only=True)
class Weighted:
    """A weighted sum of the many columns that a list or a text gives."""

    columns: Callable[[Any], Floats | csr_array]
    weights: Floats
    gap: float | None
    average: float

    def at(self, column: TextColumn | VectorColumn, scale: float = 1.0) -> Floats:
        columns, weights = self.columns(column), self.weights * scale
        if isinstance(column, TextColumn):
            return np.asarray(columns @ weights)
        # Unlike BLAS, einsum rounds a row the same way wherever it stands in the batch.
        sums = np.einsum("ij,j->i", np.asarray(columns), weights)
        return np.where(column.gaps, scale * (self.average if self.gap is None else self.gap), sums)


type Expression = Slope | Lookup | Slopes | Piecewise | Weighted
