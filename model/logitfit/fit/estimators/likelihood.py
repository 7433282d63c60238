"""Maximum likelihood, with a weak prior on any terms that have no finite estimate."""

from dataclasses import replace

import numpy as np

from logitfit.data import Bools, Floats
from logitfit.fit.basis import Basis, find_basis
from logitfit.fit.degeneracy import diagnose, refuse_if_mle, restrain
from logitfit.fit.estimators.estimate import Curvature, Estimate
from logitfit.fit.restart import converge
from logitfit.fit.separation import ITERATIONS_BEFORE_DOUBT, find_separated, proves_overlap
from logitfit.fit.setup import Setup
from logitfit.fit.start import held, helpful_start
from logitfit.solvers.descent import step_size
from logitfit.solvers.minimizer import Minimizer, newton_step
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Solution, Trace


def fit_likelihood(setup: Setup, trace: Trace) -> Estimate:
    minimizer = Minimizer(setup.objective, setup.options.solver)
    if setup.options.bounds:
        aliased, separated = diagnose(setup, np.ones(setup.design.size, dtype=bool), trace)
        return _fit_restrained(setup, minimizer, aliased, separated, trace)

    basis = find_basis(setup.objective, setup.free, minimizer.sample)
    in_basis, penalty = minimizer.over(basis.objective), Penalty.none(basis.free)
    start = basis.from_terms(helpful_start(setup)) * basis.free
    with trace.at_most(_patience(minimizer)):
        theta = (solution := in_basis.minimize(penalty, start, trace)).theta
    if solution.converged:
        hessian, step = newton_step(basis.objective, penalty, theta)
        if proves_overlap(basis.objective, basis.free, hessian, step, not setup.options.class_weight):
            return _finish(basis, penalty, theta, hessian, step, trace)
    separated = find_separated(basis, theta, trace)
    if separated.any():
        return _fit_restrained(setup, minimizer, basis.aliased, separated, trace.restarted())
    return _converge(basis, in_basis, penalty, theta, trace)


def _fit_restrained(
    setup: Setup, minimizer: Minimizer, aliased: Bools, separated: Bools, trace: Trace
) -> Estimate:
    """Under bounds, a prior, or both."""
    refuse_if_mle(setup, separated)
    penalty = restrain(setup, aliased, separated)
    # A prior is on a term's own coefficient, so only the other terms may be recombined.
    basis = find_basis(setup.objective, penalty.free & ~separated, minimizer.sample, setup.bounded)
    basis, start = replace(basis, free=penalty.free), basis.from_terms(held(helpful_start(setup), penalty))
    estimate = _converge(basis, minimizer.over(basis.objective), basis.with_own_bounds(penalty), start, trace)
    return replace(estimate, estimator="weak_prior" if separated.any() else "mle", separated=separated)


def _converge(basis: Basis, minimizer: Minimizer, penalty: Penalty, theta: Floats, trace: Trace) -> Estimate:
    def solve(basis: Basis, penalty: Penalty, theta: Floats) -> Solution:
        return minimizer.over(basis.objective).minimize(penalty, theta, trace, warm=trace.iterations > 0)

    basis, penalty, solution = converge(solve, basis, penalty, theta, trace, 2 * _patience(minimizer))
    theta = solution.theta
    return _finish(basis, penalty, theta, *newton_step(basis.objective, penalty, theta), trace)


def _patience(minimizer: Minimizer) -> int:
    return ITERATIONS_BEFORE_DOUBT * (10 if minimizer.solver == "lbfgs" else 1)


def _finish(
    basis: Basis, penalty: Penalty, theta: Floats, hessian: Floats, step: Floats, trace: Trace
) -> Estimate:
    """The exact Hessian that standard errors need also has the last word on convergence."""
    if step_size(theta, step) > trace.tol:
        solution = Minimizer(basis.objective, "newton").minimize(penalty, theta, trace)
        trace.require_convergence(solution)
        theta = solution.theta
        hessian, step = newton_step(basis.objective, penalty, theta)
    theta = np.where(penalty.interior(theta), np.clip(theta + step, penalty.lower, penalty.upper), theta)
    return Estimate(
        estimator="mle",
        theta=basis.to_terms(theta),
        trace=trace,
        distance=step_size(theta, step),
        aliased=basis.aliased,
        curvature=Curvature(replace(basis, free=penalty.free), theta, hessian + np.diag(penalty.ridge)),
    )
