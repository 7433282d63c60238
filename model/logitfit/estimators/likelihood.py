"""Maximum likelihood, with a weak prior on any terms that have no finite estimate."""

from dataclasses import replace

import numpy as np

from logitfit.data import Bools, Floats
from logitfit.estimators.basis import Basis, find_basis
from logitfit.estimators.degeneracy import ITERATIONS_BEFORE_DOUBT, diagnose, prior_precision, refuse_if_mle
from logitfit.estimators.estimate import Curvature, Estimate
from logitfit.estimators.separation import find_overlap, find_separated, proves_overlap
from logitfit.estimators.setup import Setup
from logitfit.estimators.start import helpful_start
from logitfit.solvers.descent import step_size
from logitfit.solvers.minimizer import Minimizer
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.quadratic import minimize_quadratic
from logitfit.solvers.solution import Trace


def fit_likelihood(setup: Setup, trace: Trace) -> Estimate:
    minimizer = Minimizer(setup.objective, setup.options.solver)
    if setup.options.bounds:
        aliased, separated = diagnose(setup, np.ones(setup.design.size, dtype=bool), trace)
        return _fit_restrained(setup, minimizer, aliased, separated, trace)

    basis = find_basis(setup.objective, setup.free, minimizer.sample)
    in_basis, penalty = minimizer.over(basis.objective), Penalty.none(basis.free)
    start = basis.from_terms(helpful_start(setup)) * basis.free
    patience = ITERATIONS_BEFORE_DOUBT * (10 if setup.options.solver == "lbfgs" else 1)
    with trace.at_most(patience):
        theta = (solution := in_basis.minimize(penalty, start, trace)).theta
    if solution.converged:
        hessian, step = _newton_step(basis, penalty, theta)
        if proves_overlap(basis.objective, basis.free, hessian, step):
            return _finish(basis, penalty, theta, hessian, step, trace)
    overlap = find_overlap(basis, theta, trace)
    separated = find_separated(basis, overlap)
    if separated.any():
        return _fit_restrained(setup, minimizer, basis.aliased, separated, trace.restarted())
    rescaled, loss = overlap.basis.transform is not None, basis.objective.evaluate
    if rescaled and trace.remaining and loss(overlap.theta)[0] < loss(theta)[0]:
        # Far outliers set the scale, and left the rows that decide the fit too small to resolve.
        basis, theta = basis.followed_by(overlap.basis), overlap.basis.from_terms(overlap.theta)
    return _converge(basis, in_basis.over(basis.objective), penalty, theta, trace, warm=True)


def _fit_restrained(
    setup: Setup, minimizer: Minimizer, aliased: Bools, separated: Bools, trace: Trace
) -> Estimate:
    """Under bounds, a prior, or both."""
    refuse_if_mle(setup, separated)
    pinned = separated | np.isfinite(setup.bounds).any(axis=0)
    basis = find_basis(setup.objective, setup.free & ~aliased, minimizer.sample, pinned)
    penalty = setup.penalty()._replace(ridge=prior_precision(setup, separated), free=basis.free)
    start = basis.from_terms(helpful_start(setup)) * basis.free
    estimate = _converge(basis, minimizer.over(basis.objective), penalty, start, trace)
    return replace(estimate, estimator="weak_prior" if separated.any() else "mle", separated=separated)


def _converge(
    basis: Basis, minimizer: Minimizer, penalty: Penalty, theta: Floats, trace: Trace, warm: bool = False
) -> Estimate:
    solution = minimizer.minimize(penalty, theta, trace, warm)
    trace.require_convergence(solution)
    return _finish(basis, penalty, solution.theta, *_newton_step(basis, penalty, solution.theta), trace)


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
        curvature=Curvature(basis, theta, hessian + np.diag(penalty.ridge)),
    )
