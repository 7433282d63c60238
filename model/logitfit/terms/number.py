"""A number or a date as it is. Its gaps are filled with the mean, and marked in a column of their own."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from logitfit.data import Floats
from logitfit.inputs.schema import MISSING, NumberFeature
from logitfit.terms.blocks import Block, Dense
from logitfit.terms.expressions import Slope
from logitfit.terms.term import Term
from logitfit.values.columns import NumberColumn


@dataclass(frozen=True, kw_only=True)
class NumberTerm(Term):
    kind: Literal["number"] = "number"
    inputs: tuple[str]

    def takes(self, features: Sequence[Any]) -> bool:
        return isinstance(features[0], NumberFeature)

    def names(self, features: Sequence[NumberFeature]) -> list[str]:
        [feature] = features
        return [feature.name, f"{feature.name}[{MISSING}]"] if feature.missing_share else [feature.name]

    def means(self, features: Sequence[NumberFeature]) -> list[float]:
        [feature] = features
        return [feature.mean, feature.missing_share] if feature.missing_share else [feature.mean]

    def encode(self, features: Sequence[NumberFeature], values: Any, first: int) -> Iterable[Block]:
        [feature], [column] = features, values
        yield Dense(first, filled(feature, column)[:, None])
        if feature.missing_share:
            yield Dense(first + 1, np.isnan(column.values).astype(np.float32)[:, None])

    def lower(self, features: Sequence[NumberFeature], beta: Floats, means: Floats) -> Slope:
        [feature], (slope, *mark) = features, beta.tolist()
        if not mark:
            return Slope(slope=slope, average=slope * feature.mean)
        at_mean = slope * feature.mean
        return Slope(slope=slope, gap=at_mean + mark[0], average=at_mean + mark[0] * feature.missing_share)


def filled(feature: NumberFeature, column: NumberColumn) -> Floats:
    if math.isfinite(column.total):
        return column.values
    return np.where(np.isnan(column.values), np.float64(feature.mean), column.values)
