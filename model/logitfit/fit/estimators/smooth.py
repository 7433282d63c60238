"""The posterior mode under the priors of `s()` and `bins()`, whose strengths are estimated on the way."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logitfit.data import Bools, Floats
from logitfit.engine.objective import Objective
from logitfit.engine.sample import by_influence
from logitfit.fit.basis import Basis
from logitfit.fit.degeneracy import diagnose, restrain
from logitfit.fit.estimators.estimate import Curvature, Estimate
from logitfit.fit.setup import Setup
from logitfit.fit.smoothing.strengths import Key, Strengths
from logitfit.fit.start import held, null_start
from logitfit.solvers.descent import Point, Solver, descend
from logitfit.solvers.lbfgs import Lbfgs, Preconditioner, factorised, inverse_of
from logitfit.solvers.newton import Newton
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Solution, Trace

_ROUNDS, _ROUNDS_FROM_A_START = 8, 3
_HESSIAN_ROWS, _HESSIAN_WORK = 15_000, 3e7
_STEPS_ON_A_HESSIAN = 25
_ROUGH_TOL = 0.01


class Earlier(NamedTuple):
    """What a fit of some of the same terms found."""

    theta: Floats
    strengths: Mapping[Key, float]


@dataclass
class _Posterior:
    objective: Objective
    sample: Objective
    """For Hessians."""
    penalty: Penalty
    precision: Floats
    _last: Point | None = None
    _curvature: Floats | None = None

    def evaluate(self, theta: Floats) -> Point:
        if self._last is None or self._last.theta is not theta:
            self._last = Point(theta, *self.objective.evaluate(theta))
        pull = self.precision @ theta
        return Point(theta, self._last.loss + float(theta @ pull) / 2, self._last.gradient + pull)

    def hessian(self, theta: Floats, anew: bool = True) -> Floats:
        """Otherwise only the priors' part is new."""
        if anew or self._curvature is None:
            self._curvature = self.sample.derivatives(theta)[2]
        return self._curvature + self.precision

    def minimize(self, theta: Floats, hessian: Floats, factor: Floats, trace: Trace) -> Solution:
        """`hessian` is a recent one, and `factor` its Cholesky factor."""

        def preconditioner_at(theta: Floats, before: int) -> Preconditioner:
            values = factorised(self.hessian(theta), self.penalty)[0] if before else factor
            return Preconditioner(values, _STEPS_ON_A_HESSIAN, before > 0)

        solver: Solver = Lbfgs(preconditioner_at, self.penalty.ridge, trace.tol)
        if not self.penalty.is_smooth:
            solver = Newton(lambda at, terms, _: self.hessian(at)[np.ix_(terms, terms)])
            solver.terms, solver.hessian = np.arange(len(theta)), hessian.copy()
        return descend(solver, self.evaluate, self.penalty, theta, trace)


def fit_smooth(setup: Setup, trace: Trace, earlier: Earlier | None = None, rough: bool = False) -> Estimate:
    """A `rough` fit only serves to choose terms."""
    is_shrunken = np.zeros(setup.design.size, bool)
    for placed in setup.encoding.shrunken:
        is_shrunken[1:][placed.span] = True
    aliased, separated, penalty = _restraint(setup, is_shrunken, trace)
    objective, strengths = setup.objective, Strengths(setup, earlier.strengths if earlier else {})
    design = objective.design
    is_tall = design.rows > 2 * _HESSIAN_ROWS and design.hessian_work > _HESSIAN_WORK and design.layout.on_cpu
    sample = by_influence(objective, _HESSIAN_ROWS) if is_tall else objective
    posterior = _Posterior(objective, sample, penalty, strengths.precision())
    theta, rounds = (
        held(earlier.theta if earlier else null_start(setup), penalty),
        _ROUNDS_FROM_A_START if earlier else _ROUNDS,
    )
    report = trace.report
    for done in range(rounds):
        trace.report = report.part(done / (rounds + 2), (done + 1) / (rounds + 2))
        # The rows' weights settle sooner than the strengths do.
        hessian = posterior.hessian(theta, anew=done % 2 == 0 or (done == 1 and not earlier))
        factor = factorised(hessian, penalty)[0]
        theta = posterior.minimize(theta, hessian, factor, trace.aside(tol=1e-6, max_iter=1)).theta
        strengths.update(theta, inverse_of(factor))
        posterior.precision = strengths.precision()
    trace.report, hessian = report.part(rounds / (rounds + 2), 1), posterior.hessian(theta, anew=False)
    last = trace.aside(tol=_ROUGH_TOL, max_iter=4) if rough else trace
    solution = posterior.minimize(theta, hessian, factorised(hessian, penalty)[0], last)
    estimate = Estimate(
        estimator="smooth",
        theta=solution.theta,
        trace=trace,
        distance=solution.distance,
        aliased=aliased,
        separated=separated,
        penalty=float(setup.options.penalty),
        strengths=strengths.by_key,
    )
    if rough:
        return estimate
    trace.require_convergence(solution)
    if setup.options.penalized:
        return estimate
    information = posterior.hessian(solution.theta) + np.diag(penalty.ridge)
    estimated = penalty.free & ~setup.at_bound(solution.theta)
    inverse = inverse_of(factorised(information, Penalty.none(estimated))[0])
    spent = float(np.vdot(inverse[estimated], posterior.precision[estimated]))
    curvature = Curvature(
        Basis(objective, penalty.free), solution.theta, information, spent, posterior.precision
    )
    return replace(estimate, curvature=curvature)


def _restraint(setup: Setup, is_shrunken: Bools, trace: Trace) -> tuple[Bools, Bools, Penalty]:
    """The aliased and the separated terms among those that nothing holds, and all but the priors."""
    is_loose = ~is_shrunken & ~(setup.penalized & setup.options.penalized)
    aliased = separated = np.zeros(len(is_loose), bool)
    if is_loose[1:].any():
        aliased, separated = diagnose(setup, is_loose, trace)
    penalty = restrain(setup, aliased, separated)
    # A column that no row has still follows its neighbours.
    penalty = replace(penalty, free=penalty.free | is_shrunken)
    return aliased, separated, setup.penalty(penalty, float(setup.options.penalty))
