"""The linear probability model."""

import numpy as np

from logitfit.fit.basis import find_basis
from logitfit.fit.estimators.estimate import Curvature, Estimate
from logitfit.fit.setup import Setup
from logitfit.solvers.descent import Point, descend
from logitfit.solvers.newton import ExactNewton
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Trace

_MOST_STEPS = 2


def fit_linear(setup: Setup, trace: Trace) -> Estimate:
    """One Newton step is exact but for rounding, and the next wins back the digits that it lost."""
    basis = find_basis(setup.objective, setup.free)
    objective, zeros = basis.objective, np.zeros(setup.design.size)
    hessian = objective.derivatives(zeros)[2]
    with trace.at_most(_MOST_STEPS):
        solution = descend(
            ExactNewton(),
            lambda theta: Point(theta, *objective.evaluate(theta), hessian),
            Penalty.none(basis.free),
            zeros,
            trace,
        )
    return Estimate(
        estimator="ols",
        theta=basis.to_terms(solution.theta),
        trace=trace,
        distance=solution.distance,
        aliased=basis.aliased,
        curvature=Curvature(basis, solution.theta, hessian),
    )
