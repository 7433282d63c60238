"""Logistic regression: the margin is the log-odds, and the loss is the cross-entropy, exact at any margin."""

import math

import numpy as np

from logitfit.data import Floats, Vector
from logitfit.families.family import Family

_SERIES_TERMS = 17


class Binomial(Family):
    is_logistic = True

    def loss(self, margins: Vector, y: Vector) -> Vector:
        xp = margins.__array_namespace__()
        return xp.maximum(xp.where(y, -margins, margins), 0) + _log1p_of_fraction(xp.exp(-abs(margins)))

    def slope(self, margins: Vector, y: Vector) -> Vector:
        xp = margins.__array_namespace__()
        small = xp.exp(-abs(margins))
        miss = xp.where((margins < 0) == y, 1, small) * (1 / (1 + small))
        return xp.where(y, -miss, miss)

    def curvature(self, margins: Vector) -> Vector:
        small = margins.__array_namespace__().exp(-abs(margins))
        return small * (1 / (1 + small)) ** 2

    def probabilities(self, margins: Floats) -> Floats:
        """Several times faster than SciPy's `expit`, since NumPy's `exp` is vectorised."""
        result: Floats = np.negative(margins, dtype=float)
        with np.errstate(over="ignore"):
            np.exp(result, out=result)
        result += 1.0
        np.reciprocal(result, out=result)
        return result

    def null_margin(self, rate: float) -> float:
        return math.log(max(rate, 1e-15) / max(1 - rate, 1e-15))


def _log1p_of_fraction(x: Vector) -> Vector:
    """log(1 + x) for x in [0, 1], to the last bit. XLA vectorises this series, but not its own log1p."""
    s, total = x / (2 + x), 0.0
    for k in reversed(range(_SERIES_TERMS)):
        total = total * (s * s) + 2 / (2 * k + 1)
    return s * total


BINOMIAL = Binomial()
