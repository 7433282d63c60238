"""Gradient descent for exactly the epochs asked for, with a truthful account of where it ended."""

import math
from dataclasses import replace

import numpy as np

from logitfit.data import Bools, Floats
from logitfit.errors import FitError
from logitfit.fit.basis import Basis
from logitfit.fit.degeneracy import diagnose, refuse_if_mle
from logitfit.fit.estimators.estimate import Curvature, Estimate
from logitfit.fit.feasibility import in_batches, is_wide
from logitfit.fit.setup import Setup
from logitfit.fit.start import requested_start
from logitfit.solvers.gradient_descent import Batches, gradient_descent
from logitfit.solvers.minimizer import Minimizer
from logitfit.solvers.solution import Status, Trace


def fit_gradient_descent(setup: Setup, trace: Trace) -> Estimate:
    options, size = setup.options, setup.design.size
    strength = float(options.penalty)
    exempt = ~setup.penalized if strength else np.ones(size, dtype=bool)
    aliased = separated = np.zeros(size, dtype=bool)
    if exempt[1:].any() and (
        options.estimator == "mle" or not is_wide(setup.training, int(exempt[1:].sum()))
    ):
        aliased, separated = diagnose(setup, exempt, trace)
        refuse_if_mle(setup, separated)
    theta = _descend(setup, aliased, trace)
    penalty = replace(setup.penalty(setup.restraint, strength), free=setup.free & ~aliased)
    distance = Minimizer(setup.objective).distance(penalty, theta)
    estimate = Estimate(
        estimator="penalized" if strength else "mle",
        theta=theta,
        trace=trace,
        distance=distance,
        converged=distance <= trace.tol and not separated.any(),
        aliased=aliased,
        separated=separated,
        penalty=strength,
    )
    if not estimate.converged:
        remedy = (
            'use solver "auto"' if separated.any() else 'add epochs, tune learning_rate, or use solver "auto"'
        )
        warning = f"Gradient descent had not converged after {options.epochs} epochs: {remedy}."
        return replace(estimate, shortfall=warning)
    if strength or is_wide(setup.training, size - 1):
        return estimate
    curvature = Curvature(Basis(setup.objective, penalty.free), theta, setup.objective.derivatives(theta)[2])
    return replace(estimate, curvature=curvature)


def _descend(setup: Setup, aliased: Bools, trace: Trace) -> Floats:
    options, design = setup.options, setup.design
    assert options.learning_rate and options.epochs
    # The steps depend on the units, so they are taken in exactly those that `standardize` names.
    centre = design.centre * options.standardize
    factor = 1 / np.where((setup.spread > 0) & options.standardize, setup.spread, 1)
    stepping = setup.rescaled(centre, factor)
    penalty = replace(
        stepping.penalty(stepping.restraint, float(options.penalty)), free=setup.free & ~aliased
    )
    if options.init == "ols":
        start = _moved(requested_start(setup, factor), setup, stepping)
    else:
        start = requested_start(stepping, np.ones(design.size))
    batched = in_batches(setup.training, options)
    batches = Batches(options.batch_size or 0, options.seed, setup.training.counts) if batched else None
    trace.max_iter, start = options.epochs, np.clip(start * ~aliased, penalty.lower, penalty.upper)
    solution = gradient_descent(stepping.objective, penalty, start, trace, options.learning_rate, batches)
    losses = [step.loss for step in trace.history]
    # Mini-batches wander, so only a loss far above both the start's and a coin's counts against them.
    if solution.status == Status.STALLED or losses[-1] > (
        2 * max(losses[0], math.log(2)) if batched else losses[0] * (1 + 1e-9)
    ):
        remedy = (
            "lower learning_rate"
            if options.standardize
            else "lower learning_rate, or set standardize to true"
        )
        raise FitError(
            f"Gradient descent diverged, as its loss rose at rate {options.learning_rate:g}: {remedy}."
        )
    return _moved(solution.theta, stepping, setup)


def _moved(theta: Floats, source: Setup, target: Setup) -> Floats:
    """The same model in another setup's units."""
    beta = theta * source.design.factor
    moved = beta / target.design.factor
    moved[0] += (target.design.centre - source.design.centre) @ beta
    result: Floats = np.select(
        [theta <= source.restraint.lower, theta >= source.restraint.upper],
        [target.restraint.lower, target.restraint.upper],
        moved,
    )
    return result
