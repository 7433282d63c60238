"""Starting coefficients."""

from dataclasses import replace

import numpy as np

from logitfit.data import Floats
from logitfit.families.linear import LINEAR
from logitfit.fit.estimators.linear import fit_linear
from logitfit.fit.setup import Setup
from logitfit.options import Start
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Trace


def null_start(setup: Setup) -> Floats:
    """No slopes, and the intercept that gives the base rate."""
    theta, objective = np.zeros(setup.design.size), setup.objective
    if setup.options.fit_intercept:
        theta[0] = objective.family.null_margin(objective.base_rate)
        theta[0] -= 0 if objective.offset is None else objective.weight @ objective.offset
    return theta


def requested_start(setup: Setup, units: Floats) -> Floats:
    """Exactly what `init` asks for. A random coefficient has standard deviation `units`."""
    init, theta = setup.options.init, np.zeros(setup.design.size)
    if init == "ols":
        return fit_linear(
            replace(setup, objective=replace(setup.objective, offset=None, family=LINEAR)), Trace(1e-6, 2)
        ).theta
    if isinstance(init, Start) and len(init.beta) == len(theta) - 1:  # A fold may lack some terms.
        return setup.standardised(init.alpha, np.array(init.beta, dtype=float) * setup.free[1:])
    if init == "random":
        theta[1:] = np.random.default_rng(setup.options.seed).standard_normal(len(theta) - 1)
    return theta * units * setup.free


def held(theta: Floats, penalty: Penalty) -> Floats:
    """With each term that will not be fitted at 0, or as near to it as its bounds allow."""
    result: Floats = np.clip(theta * penalty.free, penalty.lower, penalty.upper)
    return result


def helpful_start(setup: Setup) -> Floats:
    """For a solver that runs to the optimum, where the start is only a hint."""
    null = null_start(setup)
    if setup.options.init == "zeros":
        return null
    with np.errstate(over="ignore", invalid="ignore"):
        theta = requested_start(setup, np.ones(len(null)))
    # Far out, the loss is too straight for any solver to find its way back quickly.
    return theta if np.abs(theta).max() < 1000 and setup.objective.evaluate(theta)[0] < 20 else null
