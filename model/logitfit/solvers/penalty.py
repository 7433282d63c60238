"""The penalty and the bounds of each standardised term. `value` and `shrink` serve compiled loops too."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logitfit.data import Bools, Vector


@dataclass(frozen=True)
class Penalty:
    ridge: Vector
    lasso: Vector
    lower: Vector
    upper: Vector
    free: Vector
    """A term that is not free keeps its starting value."""

    @staticmethod
    def none(free: Bools) -> Penalty:
        zeros, endless = np.zeros(len(free)), np.full(len(free), np.inf)
        return Penalty(zeros, zeros, -endless, endless, free)

    @property
    def vectors(self) -> tuple[Vector, ...]:
        return self.ridge, self.lasso, self.lower, self.upper, self.free

    @cached_property
    def is_smooth(self) -> bool:
        return not (self.lasso.any() or np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    def take(self, terms: Vector) -> Penalty:
        return Penalty(*(vector[terms] for vector in self.vectors))

    def value(self, theta: Vector) -> Vector:
        return (self.ridge * theta) @ theta / 2 + self.lasso @ abs(theta)

    def stiffness(self, diagonal: Vector) -> Vector:
        """What to add to a Hessian's diagonal: the ridge, and enough damping to keep it solvable.

        Penalised terms may repeat each other exactly, so they need more, to keep rounding noise below `tol`.
        """
        return self.ridge + self.damping * (abs(diagonal) + 1e-10)

    @cached_property
    def damping(self) -> Vector:
        return 1e-14 + np.where(self.ridge > 0, 1e-12, 1e-10 * (self.lasso > 0))

    def slope(self, theta: Vector, gradient: Vector) -> Vector:
        """The objective's steepest slope, given the loss's gradient. It is 0 exactly at the optimum."""
        smooth = gradient + self.ridge * theta
        if self.is_smooth:
            return np.where(self.free, smooth, 0)
        rising = smooth + np.where(theta >= 0, self.lasso, -self.lasso)
        falling = smooth + np.where(theta > 0, self.lasso, -self.lasso)
        up = np.where(theta < self.upper, np.minimum(rising, 0), 0)
        down = np.where(theta > self.lower, np.maximum(falling, 0), 0)
        return np.where(self.free, up + down, 0)

    def farthest_optimum(self, slope: Vector, inverse_diagonal: Vector) -> Vector:
        """How far each term would have to go at the least curvature that its penalty allows.

        With more terms than rows, or correlated ones, only the ridge curves most directions. Where a lasso
        balances the residuals of rows that are nearly fitted, those curve it by about the lasso's strength.
        A penalty too faint for floating point counts as the faintest that is not. A term with none has only
        the diagonal to go by.
        """
        least: Vector = np.where(self.ridge > 0, self.ridge, self.lasso)
        return slope * np.where(
            least > 0, np.minimum(1 / (least + 1e-200), 1e9 * inverse_diagonal), inverse_diagonal
        )

    def interior(self, theta: Vector) -> Vector:
        """The terms at no kink and no bound."""
        if self.is_smooth:
            return self.free
        return self.free & (theta > self.lower) & (theta < self.upper) & ((theta != 0) | (self.lasso == 0))

    def face(self, theta: Vector, slope: Vector) -> tuple[Vector, Vector]:
        """The limits within which the objective stays smooth on the way down from theta."""
        side = np.where(self.lasso > 0, np.where(theta == 0, -slope, theta), 0)
        return (
            np.where(side > 0, np.maximum(self.lower, 0), self.lower),
            np.where(side < 0, np.minimum(self.upper, 0), self.upper),
        )

    def shrink(self, theta: Vector, rate: Vector) -> Vector:
        """The proximal step of the lasso and the bounds."""
        xp = theta.__array_namespace__()
        return xp.clip(theta - xp.clip(theta, -rate * self.lasso, rate * self.lasso), self.lower, self.upper)
