"""A 0/1 column for each level but the reference. Gaps are a last level, if training had any."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from logitfit.data import Floats
from logitfit.inputs.schema import MISSING, CategoryFeature
from logitfit.terms.blocks import AVERAGE, Block, Indexed
from logitfit.terms.expressions import Lookup
from logitfit.terms.term import Term


@dataclass(frozen=True, kw_only=True)
class CategoryTerm(Term):
    kind: Literal["category"] = "category"
    inputs: tuple[str]

    def takes(self, features: Sequence[Any]) -> bool:
        return isinstance(features[0], CategoryFeature)

    def names(self, features: Sequence[CategoryFeature]) -> list[str]:
        [feature] = features
        return [f"{feature.name}[{level}]" for level in _by_column(feature, feature.levels, MISSING)]

    def means(self, features: Sequence[CategoryFeature]) -> list[float]:
        [feature] = features
        return _by_column(feature, feature.shares, feature.missing_share)

    def encode(self, features: Sequence[CategoryFeature], values: Any, first: int) -> Iterable[Block]:
        [feature], [column] = features, values
        codes = _by_column(feature, range(len(feature.levels)), len(feature.levels))
        columns = np.zeros(len(feature.levels) + 2, np.int32)
        columns[len(feature.levels) + bool(feature.missing_share) :] = AVERAGE
        columns[codes] = np.arange(first, first + len(codes))
        return [Indexed(column.codes, columns)]

    def lower(self, features: Sequence[CategoryFeature], beta: Floats, means: Floats) -> Lookup:
        [feature] = features
        by_code = np.zeros(len(feature.levels) + 1)
        by_code[_by_column(feature, range(len(feature.levels)), len(feature.levels))] = beta
        gap = float(by_code[-1]) if feature.missing_share else None
        return Lookup(levels=by_code[:-1], gap=gap, average=float(means @ beta))


def _by_column[Item](feature: CategoryFeature, by_level: Iterable[Item], of_gaps: Item) -> list[Item]:
    items = [*by_level, of_gaps] if feature.missing_share else list(by_level)
    if feature.reference is not None:
        del items[[*feature.levels, MISSING].index(feature.reference)]
    return items
