"""Firth's estimator: the likelihood times Jeffreys' prior, which is finite on any data."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_solve, lapack
from scipy.special import expit

from logitfit.data import Floats, Ints
from logitfit.engine.objective import Objective, weighted_sum
from logitfit.fit.basis import Basis, find_basis
from logitfit.fit.degeneracy import diagnose
from logitfit.fit.estimators.estimate import Curvature, Estimate
from logitfit.fit.setup import Setup
from logitfit.fit.start import helpful_start
from logitfit.solvers.minimizer import Minimizer
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.proximal import ProximalNewton
from logitfit.solvers.solution import Solution, Status, Trace

_ITERATIONS_PER_BASIS = 40
# Rounding in a log determinant grows with the condition number, so this fit needs straighter columns.
_LEAST_VARIANCE = 1e-4
_LEAST_PIVOT = 1e-10


def fit_firth(setup: Setup, trace: Trace) -> Estimate:
    _, separated = diagnose(setup, np.ones(setup.design.size, dtype=bool), trace)
    basis = find_basis(setup.objective, setup.free, least_variance=_LEAST_VARIANCE)
    objective, penalty = basis.objective, Penalty.none(basis.free)
    # A weak ridge lands near the answer at a fraction of the cost of each step below.
    ridge = np.where(np.arange(len(basis.free)) > 0, 0.1 / setup.total_weight, 0)
    start = basis.from_terms(helpful_start(setup)) * basis.free
    if setup.total_weight > 1000:
        near = (
            Minimizer(objective).minimize(penalty._replace(ridge=ridge), start, trace.aside(1e-2, 20)).theta
        )
        # Under very uneven weights it can land far past the answer instead.
        start = min(near, start, key=lambda theta: _Jeffreys(basis, setup.total_weight).evaluate(theta)[0])
    # Fisher scoring only estimates the way left, so it is held to a tenth of the tolerance.
    trace = replace(trace, tol=trace.tol / 10)
    basis, solution = _solve(basis, start, setup.total_weight, trace)
    trace.require_convergence(solution)
    return Estimate(
        estimator="firth",
        theta=basis.to_terms(solution.theta),
        trace=trace,
        distance=solution.distance,
        aliased=basis.aliased,
        separated=separated,
        curvature=Curvature(basis, solution.theta, basis.objective.derivatives(solution.theta)[2]),
    )


def _solve(basis: Basis, theta: Floats, rows: float, trace: Trace) -> tuple[Basis, Solution]:
    while True:
        jeffreys = _Jeffreys(basis, rows)
        solver = ProximalNewton(jeffreys.evaluate, jeffreys.hessian, patience=10)
        with trace.at_most(_ITERATIONS_PER_BASIS):
            solution = solver.minimize(Penalty.none(basis.free), theta, trace)
        assert solution is not None
        if solution.converged or trace.remaining <= 0:
            return basis, solution
        basis, theta, _ = basis.straightened(solution.theta, basis.free, _LEAST_VARIANCE)
        if solution.status == Status.STALLED and basis is jeffreys.basis:
            return basis, solution
        trace.iterations += 1  # So that even rounds with no step come to an end.


@dataclass
class _Jeffreys:
    """The mean loss less half the log determinant of the information, over the number of rows."""

    basis: Basis
    rows: float
    leverage: Floats | float = 0.0
    """Of each row, at the last theta."""

    def evaluate(self, theta: Floats) -> tuple[float, Floats]:
        objective, free = self.basis.objective, np.ix_(self.basis.free, self.basis.free)
        loss, gradient, hessian = objective.derivatives(theta)
        factor, failed = lapack.dpotrf(hessian[free])
        # A step that overshoots this far leaves nothing but rounding to find the way back by.
        if failed or (factor.diagonal() ** 2 < _LEAST_PIVOT * hessian[free].diagonal()).any():
            return np.inf, np.full_like(gradient, np.nan)
        inverse = np.zeros_like(hessian)
        inverse[free] = cho_solve((factor, False), np.eye(len(factor)))
        margins = objective.margins(theta)
        fitted, unfitted = expit(margins), expit(-margins)
        self.leverage = (
            np.abs(objective.signed_weight) * fitted * unfitted * objective.design.quadratic_forms(inverse)
        )
        adjustment = weighted_sum(objective.design, self.leverage * (0.5 - fitted))
        return loss - float(np.log(factor.diagonal()).sum()) / self.rows, gradient - adjustment / self.rows

    def hessian(self, theta: Floats, terms: Ints, _: bool) -> Floats:
        """The prior acts as if each row's weight grew by its leverage, which can dwarf a small weight."""
        objective = self.basis.objective
        weight = np.abs(objective.signed_weight) + self.leverage / self.rows
        return Objective(objective.design, weight, objective.offset).derivatives(theta, terms)[2]
