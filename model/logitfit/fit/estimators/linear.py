"""The linear probability model."""

import numpy as np

from logitfit.data import Floats
from logitfit.fit.basis import find_basis
from logitfit.fit.estimators.estimate import Curvature, Estimate
from logitfit.fit.setup import Setup
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.quadratic import minimize_quadratic
from logitfit.solvers.solution import Trace

# One Newton step is exact but for rounding, and the next wins back the digits that it lost.
_STEPS = 2


def fit_linear(setup: Setup, trace: Trace) -> Estimate:
    basis = find_basis(setup.objective, setup.free)
    objective, penalty = basis.objective, Penalty.none(basis.free)
    theta: Floats = np.zeros(setup.design.size)
    first_loss, gradient, hessian = objective.derivatives(theta)
    for _ in range(_STEPS):
        theta, previous = minimize_quadratic(hessian, gradient, theta, penalty), theta
        loss, gradient = objective.evaluate(theta)
    distance = float(np.abs(theta - previous).max())
    trace.record([first_loss, loss], distance)
    return Estimate(
        estimator="ols",
        theta=basis.to_terms(theta),
        trace=trace,
        distance=distance,
        aliased=basis.aliased,
        curvature=Curvature(basis, theta, hessian),
    )
