"""A column for each place in a list. A gap is filled with the means, and marked in a column of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from logitfit.data import Floats
from logitfit.inputs.schema import MISSING, VectorFeature
from logitfit.terms.blocks import Block, Dense
from logitfit.terms.expressions import Weighted
from logitfit.terms.term import Term


@dataclass(frozen=True, kw_only=True)
class VectorTerm(Term):
    kind: Literal["vector"] = "vector"
    inputs: tuple[str]
    shrunken: bool = False

    @property
    def is_shrunken(self) -> bool:
        return self.shrunken

    def takes(self, features: Sequence[Any]) -> bool:
        return isinstance(features[0], VectorFeature) and bool(features[0].means)

    def names(self, features: Sequence[VectorFeature]) -> list[str]:
        [feature] = features
        places = [*range(len(feature.means)), *[MISSING] * bool(feature.missing_share)]
        return [f"{feature.name}[{place}]" for place in places]

    def means(self, features: Sequence[VectorFeature]) -> list[float]:
        [feature] = features
        return feature.means + [feature.missing_share] * bool(feature.missing_share)

    def row_bytes(self, features: Sequence[VectorFeature]) -> int:
        return (16 if features[0].missing_share else 8) * len(features[0].means)

    def encode(self, features: Sequence[VectorFeature], values: Any, first: int) -> Iterable[Block]:
        [feature], [column] = features, values
        yield Dense(
            first,
            np.where(column.gaps[:, None], feature.means, column.values)
            if column.gaps.any()
            else column.values,
        )
        if feature.missing_share:
            yield Dense(first + len(feature.means), column.gaps.astype(np.float32)[:, None])

    def lower(self, features: Sequence[VectorFeature], beta: Floats, means: Floats) -> Weighted:
        width = len(features[0].means)
        gap = float(beta[:width] @ means[:width] + beta[width]) if features[0].missing_share else None
        return Weighted(
            columns=lambda column: column.values, weights=beta[:width], gap=gap, average=float(beta @ means)
        )
