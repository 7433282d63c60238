"""0/1 columns: for a category's levels, a number's ranges, or its gaps and special codes."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Literal

import numpy as np

from logitfit.data import Floats
from logitfit.formula.syntax import number_text
from logitfit.inputs.schema import MISSING, CategoryFeature, Feature, NumberFeature
from logitfit.terms.bases.basis import Basis, Intervals, NumberBasis, Pieces, are_rising
from logitfit.terms.piecewise import LevelAxis

Coding = Literal["all", "contrasts", "steps"]
"""Each range or knot has a column; or each but the lowest; or each of those has one that stays 1 above it."""


def coded(count: int, coding: Coding) -> Floats:
    """Each column's value in each range, or at each knot."""
    return (np.tri(count).T if coding == "steps" else np.eye(count))[coding != "all" :]


def range_names(edges: list[float], coding: Coding, spell: Callable[[float], str] = number_text) -> list[str]:
    texts = list(map(spell, edges))
    if coding == "steps":
        return [f"above {edge}" for edge in texts]
    between = (f"{low} to {high}" for low, high in pairwise(texts))
    return ([f"up to {texts[0]}", *between, f"above {texts[-1]}"] if texts else ["any"])[coding != "all" :]


def all_levels(feature: CategoryFeature) -> list[str]:
    return [*feature.levels, *[MISSING] * bool(feature.missing_share)]


def level_pieces(feature: CategoryFeature, columns: list[int], means: list[float]) -> Pieces:
    """`columns` has that of each level, or −1 if it has none."""
    cells = len(feature.levels) + 2
    by_cell = np.array([columns + [-1] * (cells - len(columns))])
    averaged = np.arange(cells) >= len(columns)
    return Pieces(
        LevelAxis(cells), by_cell.clip(min=0), (by_cell >= 0)[None].astype(float), averaged, np.array(means)
    )


@dataclass(frozen=True, kw_only=True)
class Levels(Basis):
    kind: Literal["levels"] = "levels"
    reference: str | None = None
    """The level that has no column."""

    def takes(self, feature: Feature) -> bool:
        return isinstance(feature, CategoryFeature) and self.reference in (None, *all_levels(feature))

    def label(self, feature: CategoryFeature) -> str:
        return feature.name

    def suffixes(self, feature: CategoryFeature) -> list[str]:
        return [level for level in all_levels(feature) if level != self.reference]

    def new_pieces(self, feature: CategoryFeature) -> Pieces:
        column_of = {level: column for column, level in enumerate(self.suffixes(feature))}
        return level_pieces(feature, [column_of.get(level, -1) for level in all_levels(feature)], self.means)


@dataclass(frozen=True, kw_only=True)
class Cut(NumberBasis):
    kind: Literal["cut"] = "cut"
    edges: list[float]
    coding: Coding = "contrasts"

    def takes(self, feature: Feature) -> bool:
        return super().takes(feature) and are_rising(self.edges, 1)

    def label(self, feature: NumberFeature) -> str:
        return f"cut({super().label(feature)}, c({', '.join(map(number_text, self.edges))}))"

    def intervals(self) -> Intervals:
        count = len(self.edges) + 1
        return Intervals(self.edges, [0.0] * count, 1.0, coded(count, self.coding)[None])

    def own_suffixes(self) -> list[str]:
        return range_names(self.edges, self.coding)


@dataclass(frozen=True, kw_only=True)
class Marks(NumberBasis):
    """Where other bases are at their means, these columns take up the difference."""

    kind: Literal["marks"] = "marks"

    has_marks: ClassVar[bool] = True

    def heading(self, feature: NumberFeature) -> str:
        return f"{feature.name}[{', '.join(self.suffixes(feature))}]"

    def intervals(self) -> Intervals:
        return Intervals([], [0.0], 1.0, np.zeros((1, 0, 1)))

    def own_suffixes(self) -> list[str]:
        return []
