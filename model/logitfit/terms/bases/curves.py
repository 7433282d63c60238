"""A number as a straight line, a polynomial or a natural spline."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from logitfit.data import Floats
from logitfit.formula.variables import MAX_DEGREE
from logitfit.inputs.schema import Feature, NumberFeature
from logitfit.terms.bases.basis import Intervals, NumberBasis, are_rising


@dataclass(frozen=True, kw_only=True)
class Line(NumberBasis):
    kind: Literal["line"] = "line"

    def intervals(self) -> Intervals:
        return Intervals([], [0.0], 1.0, np.array([0.0, 1.0]).reshape(2, 1, 1))

    def own_suffixes(self) -> list[str]:
        return [""]


@dataclass(frozen=True, kw_only=True)
class Polynomial(NumberBasis):
    """Its columns are uncorrelated over the training rows, and each has a mean square of 1."""

    kind: Literal["polynomial"] = "polynomial"
    centre: float
    scale: float
    coefficients: list[list[float]]
    """For each column, by power of (value − centre) / scale."""

    @staticmethod
    def learn(values: Floats, degree: int) -> Polynomial:
        centre = float(values.mean())
        scale = float(np.abs(values - centre).max())
        triangle: Any = np.linalg.qr(
            np.vander((values - centre) / scale, degree + 1, increasing=True), mode="r"
        )
        coefficients = (
            np.linalg.inv(triangle).T * np.sign(triangle.diagonal())[:, None] * np.sqrt(len(values))
        )
        return Polynomial(centre=centre, scale=scale, coefficients=coefficients[1:].tolist())

    def takes(self, feature: Feature) -> bool:
        degree = len(self.coefficients)
        is_square = degree <= MAX_DEGREE and set(map(len, self.coefficients)) == {degree + 1}
        return super().takes(feature) and is_square and self.scale > 0

    def label(self, feature: NumberFeature) -> str:
        return f"poly({super().label(feature)}, {len(self.coefficients)})"

    def intervals(self) -> Intervals:
        return Intervals([], [self.centre], self.scale, np.array(self.coefficients).T[..., None])

    def own_suffixes(self) -> list[str]:
        return numbered(len(self.coefficients))


@dataclass(frozen=True, kw_only=True)
class NaturalSpline(NumberBasis):
    """Cubic between the knots, and straight beyond. A column is 1 at its own knot, and 0 at the others.

    The lowest knot has none, so each coefficient is the rise from there.
    """

    kind: Literal["natural_spline"] = "natural_spline"
    df: int
    """As it was asked for. Knots that fall together count once, which leaves fewer columns."""
    knots: list[float]

    @staticmethod
    def learn(values: Floats, df: int) -> NaturalSpline:
        return NaturalSpline(df=df, knots=np.unique(np.quantile(values, np.linspace(0, 1, df + 1))).tolist())

    def takes(self, feature: Feature) -> bool:
        return super().takes(feature) and are_rising(self.knots, 2)

    def label(self, feature: NumberFeature) -> str:
        return f"ns({super().label(feature)}, {self.df})"

    def intervals(self) -> Intervals:
        from scipy.interpolate import CubicSpline  # It takes longer to load than the rest of scoring.

        knots, scale = self.knots, self.knots[-1] - self.knots[0]
        places, heights = (np.array(knots) - knots[0]) / scale, np.eye(len(knots))[:, 1:]
        spline = CubicSpline(places, heights, bc_type="natural")
        coefficients = np.zeros((4, len(knots) - 1, len(knots) + 1))
        coefficients[..., 1:-1] = spline.c[::-1].swapaxes(1, 2)
        for end in (0, -1):
            coefficients[:2, :, end] = heights[end], spline(places[end], 1)
        return Intervals(knots, [knots[0], *knots], scale, coefficients)

    def own_suffixes(self) -> list[str]:
        return numbered(len(self.knots) - 1)


def numbered(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]
