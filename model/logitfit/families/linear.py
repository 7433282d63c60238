"""The linear probability model: the margin is the probability, and the loss is the squared error."""

import numpy as np

from logitfit.data import Floats, Vector
from logitfit.families.family import Family


class Linear(Family):
    is_logistic = False

    def loss(self, margins: Vector, y: Vector) -> Vector:
        return (margins - y) ** 2

    def slope(self, margins: Vector, y: Vector) -> Vector:
        return 2 * (margins - y)

    def curvature(self, margins: Vector) -> Vector:
        return margins.__array_namespace__().full_like(margins, 2)

    def probabilities(self, margins: Floats) -> Floats:
        return np.clip(margins, 0.0, 1.0)

    def null_margin(self, rate: float) -> float:
        return rate


LINEAR = Linear()
