"""Every input as it is, where all are numbers with no gaps. A million of them are still one term."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from scipy.sparse import csr_array

from logitfit.data import Floats, Matrix
from logitfit.inputs.schema import NumberFeature
from logitfit.terms.blocks import Block, Dense, Sparse
from logitfit.terms.expressions import Slopes
from logitfit.terms.number import filled
from logitfit.terms.term import Term


@dataclass(frozen=True, kw_only=True)
class MatrixTerm(Term):
    kind: Literal["matrix"] = "matrix"
    inputs: None = None

    def takes(self, features: Sequence[Any]) -> bool:
        return all(feature.type == "number" and not feature.missing_share for feature in features)

    def names(self, features: Sequence[NumberFeature]) -> list[str]:
        return [feature.name for feature in features]

    def means(self, features: Sequence[NumberFeature]) -> list[float]:
        return [feature.mean for feature in features]

    def encode(self, features: Sequence[NumberFeature], values: Any, first: int) -> Iterable[Block]:
        if not isinstance(values, Matrix):
            pairs = enumerate(zip(features, values, strict=True), first)
            return [Dense(column, filled(*pair)[:, None]) for column, pair in pairs]
        if not isinstance(matrix := values.values, csr_array):
            return [Dense(first, matrix)]
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return [Sparse(first, matrix)]

    def lower(self, features: Sequence[NumberFeature], beta: Floats, means: Floats) -> Slopes:
        return Slopes(slopes=beta, averages=beta * means)
