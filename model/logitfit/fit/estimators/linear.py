"""The linear probability model."""

import numpy as np

from logitfit.data import Floats
from logitfit.engine.objective import gram, weighted_sum
from logitfit.fit.basis import Basis, find_basis
from logitfit.fit.estimators.estimate import Curvature, Estimate
from logitfit.fit.setup import Setup
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.quadratic import minimize_quadratic
from logitfit.solvers.solution import Trace

# The normal equations lose digits, and solving them again for the residuals wins those back.
_SOLVES = 2


def least_squares(basis: Basis, target: Floats) -> tuple[Floats, Floats, float]:
    """The coefficients, the Gram matrix, and the size of the last correction."""
    design, weight = basis.objective.design, np.abs(basis.objective.signed_weight)
    matrix = gram(design, weight)
    theta: Floats = np.zeros(design.size)
    for _ in range(_SOLVES):
        gradient = weighted_sum(design, weight * (design.times(theta) - target))
        theta, previous = minimize_quadratic(matrix, gradient, theta, Penalty.none(basis.free)), theta
    return theta, matrix, float(np.abs(theta - previous).max())


def fit_linear(setup: Setup, trace: Trace) -> Estimate:
    basis, offset = find_basis(setup.objective, setup.free), setup.objective.offset
    target = setup.training.y - (0.0 if offset is None else offset)
    theta, matrix, distance = least_squares(basis, target)
    weight, residuals = np.abs(basis.objective.signed_weight), target - basis.objective.design.times(theta)
    trace.record([float(weight @ target**2), float(weight @ residuals**2)], distance)
    return Estimate(
        estimator="ols",
        theta=basis.to_terms(theta),
        trace=trace,
        distance=distance,
        aliased=basis.aliased,
        curvature=Curvature(basis, theta, matrix),
    )
