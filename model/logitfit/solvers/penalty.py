"""The penalty and the bounds of each standardised term. The same methods serve NumPy and JAX arrays."""

from typing import Any, NamedTuple

import numpy as np

from logitfit.data import Bools
from logitfit.engine.layout import Layout

Vector = Any


class Penalty(NamedTuple):
    ridge: Vector
    lasso: Vector
    lower: Vector
    upper: Vector
    free: Vector
    """A term that is not free keeps its starting value."""

    @staticmethod
    def none(free: Bools) -> "Penalty":
        zeros, endless = np.zeros(len(free)), np.full(len(free), np.inf)
        return Penalty(zeros, zeros, -endless, endless, free)

    @property
    def is_smooth(self) -> bool:
        return not (self.lasso.any() or np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    def take(self, terms: Vector) -> "Penalty":
        return Penalty(*(part[terms] for part in self))

    def padded(self, layout: Layout) -> "Penalty":
        return Penalty(*map(layout.pad, self))

    def value(self, theta: Vector) -> Vector:
        return (self.ridge * theta**2 / 2 + self.lasso * abs(theta)).sum(axis=-1)

    def stiffness(self, diagonal: Vector) -> Vector:
        """What to add to a Hessian's diagonal: the ridge, and enough damping to keep it solvable.

        Penalised terms may repeat each other exactly, so they need more, to keep rounding noise below `tol`.
        """
        damping = 1e-14 + 1e-12 * (self.ridge > 0) + 1e-10 * ((self.ridge == 0) & (self.lasso > 0))
        return self.ridge + damping * (abs(diagonal) + 1e-10)

    def slope(self, theta: Vector, gradient: Vector) -> Vector:
        """The objective's steepest slope, given the loss's gradient. It is 0 exactly at the optimum."""
        xp = theta.__array_namespace__()
        smooth = gradient + self.ridge * theta
        rising = smooth + xp.where(theta >= 0, self.lasso, -self.lasso)
        falling = smooth + xp.where(theta > 0, self.lasso, -self.lasso)
        up = xp.where(theta < self.upper, xp.minimum(rising, 0), 0)
        down = xp.where(theta > self.lower, xp.maximum(falling, 0), 0)
        return xp.where(self.free, up + down, 0)

    def farthest_optimum(self, slope: Vector, inverse_diagonal: Vector) -> Vector:
        """How far each term would have to go at the least curvature that its penalty allows.

        With more terms than rows, or correlated ones, only the ridge curves most directions. Where a lasso
        balances the residuals of rows that are nearly fitted, those curve it by about the lasso's strength.
        A penalty too faint for floating point counts as the faintest that is not. A term with none has only
        the diagonal to go by.
        """
        xp = slope.__array_namespace__()
        least = xp.where(self.ridge > 0, self.ridge, self.lasso)
        return slope * xp.where(
            least > 0, xp.minimum(1 / (least + 1e-200), 1e9 * inverse_diagonal), inverse_diagonal
        )

    def interior(self, theta: Vector) -> Vector:
        """The terms at no kink and no bound."""
        return self.free & (theta > self.lower) & (theta < self.upper) & ((theta != 0) | (self.lasso == 0))

    def face(self, theta: Vector, slope: Vector) -> tuple[Vector, Vector]:
        """The limits within which the objective stays smooth on the way down from theta."""
        xp = theta.__array_namespace__()
        side = xp.where(self.lasso > 0, xp.where(theta == 0, -slope, theta), 0)
        return (
            xp.where(side > 0, xp.maximum(self.lower, 0), self.lower),
            xp.where(side < 0, xp.minimum(self.upper, 0), self.upper),
        )

    def shrink(self, theta: Vector, rate: Vector) -> Vector:
        """The proximal step of the lasso and the bounds."""
        xp = theta.__array_namespace__()
        return xp.clip(theta - xp.clip(theta, -rate * self.lasso, rate * self.lasso), self.lower, self.upper)
