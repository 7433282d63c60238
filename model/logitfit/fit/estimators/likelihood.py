"""Maximum likelihood, with a weak prior on any terms that have no finite estimate."""

from dataclasses import replace

import numpy as np

from logitfit.data import Bools, Floats
from logitfit.fit.basis import Basis, find_basis
from logitfit.fit.degeneracy import diagnose, refuse_if_mle, restrain
from logitfit.fit.estimators.estimate import Curvature, Estimate
from logitfit.fit.separation import ITERATIONS_BEFORE_DOUBT, find_separated, proves_overlap
from logitfit.fit.setup import Setup
from logitfit.fit.start import held, helpful_start
from logitfit.solvers.descent import step_size
from logitfit.solvers.minimizer import Minimizer
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.quadratic import minimize_quadratic
from logitfit.solvers.solution import Solution, Status, Trace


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
        hessian, step = _newton_step(basis, penalty, theta)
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
    """A fit that drags is given columns that suit the rows which still have a say in it.

    Far outliers, or rows fitted to the last digit, can leave those rows' differences too small to resolve.
    """
    plain = (penalty.ridge == 0) & np.isinf(penalty.lower) & np.isinf(penalty.upper)
    while True:
        with trace.at_most(2 * _patience(minimizer)):
            solution = minimizer.minimize(penalty, theta, trace, warm=trace.iterations > 0)
        theta, objective = solution.theta, basis.objective
        if solution.converged or trace.remaining <= 0:
            break
        basis, theta, flat = basis.straightened(theta, penalty.free & plain)
        if solution.status == Status.STALLED and basis.objective is objective and not flat.any():
            break
        minimizer, penalty = minimizer.over(basis.objective), penalty._replace(free=penalty.free & ~flat)
        trace.iterations += 1  # So that even rounds with no step come to an end.
    trace.require_convergence(solution)
    # Rows far out on the wrong side have no say either, but they still pull on the terms set aside.
    if (flat := basis.free & ~penalty.free).any():
        pull = float(np.abs(basis.objective.evaluate(theta)[1][flat]).max())
        trace.require_convergence(Solution(theta, Status.STALLED, pull) if pull > trace.tol else solution)
    return _finish(basis, penalty, theta, *_newton_step(basis, penalty, theta), trace)


def _patience(minimizer: Minimizer) -> int:
    return ITERATIONS_BEFORE_DOUBT * (10 if minimizer.solver == "lbfgs" else 1)


def _newton_step(basis: Basis, penalty: Penalty, theta: Floats) -> tuple[Floats, Floats]:
    _, gradient, hessian = basis.objective.derivatives(theta)
    return hessian, minimize_quadratic(hessian, gradient, theta, penalty) - theta


def _finish(
    basis: Basis, penalty: Penalty, theta: Floats, hessian: Floats, step: Floats, trace: Trace
) -> Estimate:
    """The exact Hessian that standard errors need also has the last word on convergence."""
    if step_size(theta, step) > trace.tol:
        solution = Minimizer(basis.objective, "newton").minimize(penalty, theta, trace)
        trace.require_convergence(solution)
        theta = solution.theta
        hessian, step = _newton_step(basis, penalty, theta)
    theta = np.where(penalty.interior(theta), np.clip(theta + step, penalty.lower, penalty.upper), theta)
    return Estimate(
        estimator="mle",
        theta=basis.to_terms(theta),
        trace=trace,
        distance=float(step_size(theta, step)),
        aliased=basis.aliased,
        curvature=Curvature(replace(basis, free=penalty.free), theta, hessian + np.diag(penalty.ridge)),
    )
