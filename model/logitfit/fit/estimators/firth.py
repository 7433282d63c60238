"""Firth's estimator: the likelihood times Jeffreys' prior, which is finite on any data."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_solve, lapack

from logitfit.data import Floats, Ints
from logitfit.engine.matrix import host_work, quadratic_forms
from logitfit.engine.source import Part
from logitfit.fit.basis import Basis, find_basis
from logitfit.fit.degeneracy import diagnose
from logitfit.fit.estimators.estimate import Curvature, Estimate
from logitfit.fit.restart import converge
from logitfit.fit.setup import Setup
from logitfit.fit.start import helpful_start
from logitfit.solvers.descent import Point, descend
from logitfit.solvers.minimizer import Minimizer
from logitfit.solvers.newton import Newton
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Solution, Trace

_ITERATIONS_PER_BASIS = 40
# Rounding in a log determinant grows with the condition number, so this fit orthogonalises sooner.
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
            Minimizer(objective).minimize(replace(penalty, ridge=ridge), start, trace.aside(1e-2, 20)).theta
        )
        # Under very uneven weights it can land far past the answer instead.
        start = min(near, start, key=lambda theta: _Jeffreys(basis, setup.total_weight).evaluate(theta).loss)
    # Fisher scoring only estimates the way left, so it is held to a tenth of the tolerance.
    trace = replace(trace, tol=trace.tol / 10)

    def solve(basis: Basis, penalty: Penalty, theta: Floats) -> Solution:
        jeffreys = _Jeffreys(basis, setup.total_weight)
        return descend(Newton(jeffreys.hessian, patience=10), jeffreys.evaluate, penalty, theta, trace)

    basis, _, solution = converge(
        solve, basis, penalty, start, trace, _ITERATIONS_PER_BASIS, _LEAST_VARIANCE, holds_flat_terms=False
    )
    return Estimate(
        estimator="firth",
        theta=basis.to_terms(solution.theta),
        trace=trace,
        distance=solution.distance,
        aliased=basis.aliased,
        separated=separated,
        curvature=Curvature(basis, solution.theta, basis.objective.derivatives(solution.theta)[2]),
    )


@dataclass
class _Jeffreys:
    """The mean loss less half the log determinant of the information, over the number of rows."""

    basis: Basis
    rows: float
    leverage: Floats | None = None
    """Of each row, at the last theta."""

    def evaluate(self, theta: Floats) -> Point:
        objective, free = self.basis.objective, np.ix_(self.basis.free, self.basis.free)
        family, design = objective.family, objective.design
        loss, gradient, hessian = objective.derivatives(theta)
        factor, failed = lapack.dpotrf(hessian[free])
        # A step that overshoots this far leaves nothing but rounding to find the way back by.
        if failed or (factor.diagonal() ** 2 < _LEAST_PIVOT * hessian[free].diagonal()).any():
            return Point(theta, np.inf, np.full_like(gradient, np.nan))
        inverse, leverage = np.zeros_like(hessian), np.empty(design.rows)
        inverse[free] = cho_solve((factor, False), np.eye(len(factor)))

        def adjustment(part: Part) -> Floats:
            margins = part.margins(theta)
            leverage[part.rows] = own = (
                part.weight * family.curvature(margins) * quadratic_forms(part, inverse)
            )
            sums: Floats = part.column_sums(own * (0.5 - family.probabilities(margins)))
            return sums

        gradient = gradient - objective.reduce(adjustment, work=host_work(design, design.size)) / self.rows
        self.leverage = leverage
        return Point(theta, loss - float(np.log(factor.diagonal()).sum()) / self.rows, gradient)

    def hessian(self, theta: Floats, terms: Ints, _: bool) -> Floats:
        """The prior acts as if each row's weight grew by its leverage, which can dwarf a small weight."""
        objective = self.basis.objective
        weight = objective.weight + (0 if self.leverage is None else self.leverage / self.rows)
        return replace(objective, weight=weight).derivatives(theta, terms)[2]
