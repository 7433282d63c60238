"""The bases whose coefficients are shrunk, by as much as the data calls for."""

from collections import defaultdict
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from logitfit.base.wording import abridged
from logitfit.data import Floats
from logitfit.formula.syntax import number_text
from logitfit.inputs.schema import CategoryFeature, Feature, NumberFeature
from logitfit.options import Direction
from logitfit.terms.bases.basis import Basis, Intervals, NumberBasis, Pieces, are_rising
from logitfit.terms.bases.steps import Coding, all_levels, coded, level_pieces, range_names


@dataclass(frozen=True, kw_only=True)
class Hats(NumberBasis):
    """Straight between the knots, and flat beyond them."""

    kind: Literal["hats"] = "hats"
    knots: list[float]
    ranks: list[float]
    """Where each lies among the training values, from 0 to 1. Smoothness is measured along these."""
    coding: Coding

    is_smooth: ClassVar[bool] = True
    has_marks: ClassVar[bool] = True

    @property
    def heights(self) -> Floats:
        """Of each column, at each knot."""
        return coded(len(self.knots), self.coding)

    def takes(self, feature: Feature) -> bool:
        return super().takes(feature) and are_rising(self.knots, 1)

    def label(self, feature: NumberFeature) -> str:
        return f"s({super().label(feature)})"

    def intervals(self) -> Intervals:
        knots, heights, scale = self.knots, self.heights, self.knots[-1] - self.knots[0] or 1.0
        coefficients = np.zeros((2, len(heights), len(knots) + 1))
        coefficients[0, :, 0], coefficients[0, :, 1:] = heights[:, 0], heights
        coefficients[1, :, 1:-1] = np.diff(heights) * (scale / np.diff(knots))
        return Intervals(knots, [knots[0], *knots], scale, coefficients)

    def own_suffixes(self) -> list[str]:
        return [f"knot {number}" for number in range(1, len(self.knots) + 1)][self.coding != "all" :]


@dataclass(frozen=True, kw_only=True)
class CommonValues(NumberBasis):
    """A 0/1 column for each value in `special`."""

    kind: Literal["common_values"] = "common_values"

    is_smooth: ClassVar[bool] = True
    has_marks: ClassVar[bool] = True

    def label(self, feature: NumberFeature) -> str:
        return f"values({feature.name})"

    def suffixes(self, feature: NumberFeature) -> list[str]:
        return list(map(number_text, self.special))

    def new_pieces(self, feature: NumberFeature) -> Pieces:
        """A gap is none of the values."""
        pieces = super().new_pieces(feature)
        return pieces._replace(averaged=pieces.averaged & (not feature.missing_share))

    def intervals(self) -> Intervals:
        return Intervals([], [0.0], 1.0, np.zeros((1, 0, 1)))

    def own_suffixes(self) -> list[str]:
        return []


@dataclass(frozen=True, kw_only=True)
class Bins(NumberBasis):
    """Ranges that were chosen from the labels."""

    kind: Literal["bins"] = "bins"
    edges: list[float]
    direction: Direction | None = None
    """The way that its effect must go, if any."""

    is_smooth: ClassVar[bool] = True
    has_marks: ClassVar[bool] = True

    @property
    def heights(self) -> Floats:
        """Of each column, in each range."""
        return coded(len(self.edges) + 1, "steps" if self.direction else "contrasts")

    def takes(self, feature: Feature) -> bool:
        return super().takes(feature) and are_rising(self.edges, 0)

    def label(self, feature: NumberFeature) -> str:
        return f"bins({super().label(feature)})"

    def intervals(self) -> Intervals:
        return Intervals(self.edges, [0.0] * (len(self.edges) + 1), 1.0, self.heights[None])

    def own_suffixes(self) -> list[str]:
        return range_names(self.edges, "steps" if self.direction else "contrasts")


@dataclass(frozen=True, kw_only=True)
class Groups(Basis):
    """A 0/1 column for each group of a category's levels."""

    kind: Literal["groups"] = "groups"
    function: Literal["s", "bins"]
    groups: list[int]
    """Of each level and then of any gap, counted from 0. One of −1 has no column."""

    is_smooth: ClassVar[bool] = True

    def takes(self, feature: Feature) -> bool:
        numbers = set(self.groups) - {-1}
        is_category = isinstance(feature, CategoryFeature) and len(all_levels(feature)) == len(self.groups)
        return is_category and numbers == set(range(len(numbers)))

    def label(self, feature: CategoryFeature) -> str:
        return f"{self.function}({feature.name})"

    def suffixes(self, feature: CategoryFeature) -> list[str]:
        members = defaultdict[int, list[str]](list)
        for group, level in zip(self.groups, all_levels(feature), strict=True):
            members[group].append(level)
        return [abridged(members[group], most=5) for group in range(max(self.groups) + 1)]

    def new_pieces(self, feature: CategoryFeature) -> Pieces:
        return level_pieces(feature, self.groups, self.means)
