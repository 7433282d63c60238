"""Ridge, lasso and elastic net."""

import numpy as np

from logitfit.errors import InputError
from logitfit.estimators.degeneracy import diagnose, prior_precision
from logitfit.estimators.estimate import Estimate
from logitfit.estimators.path import choose_penalty
from logitfit.estimators.setup import Setup
from logitfit.estimators.start import helpful_start
from logitfit.feasibility import penalty_folds
from logitfit.solvers.minimizer import Minimizer
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Trace


def fit_penalized(setup: Setup, trace: Trace) -> Estimate:
    """With no penalty asked for, this is the ridge that `auto` gives a table too wide for anything else."""
    aliased = separated = np.zeros(setup.design.size, dtype=bool)
    if setup.options.unpenalized:
        aliased, separated = diagnose(setup, ~setup.penalized, trace)
    prior = prior_precision(setup, separated)

    def restrained(penalty: Penalty) -> Penalty:
        return penalty._replace(ridge=penalty.ridge + prior, free=penalty.free & ~aliased)

    minimizer = Minimizer(setup.objective, setup.options.solver)
    strength, start, path, warnings = setup.options.penalty or "cv", helpful_start(setup) * ~aliased, None, []
    if isinstance(strength, str):
        try:
            folds = penalty_folds(setup.training, setup.spec)
        except InputError:
            strength = 1 / setup.total_weight
            warnings.append(
                f"There are too few rows of one label to choose a penalty, so it is {strength:.3g}."
            )
        else:
            path, start = choose_penalty(
                setup, minimizer, folds, restrained, trace.report.part(0, 0.9, "choosing the penalty")
            )
            strength, trace.report = path.chosen, trace.report.part(0.9, 1)
            warnings.append(
                f"The penalty {strength:.3g} had the lowest held-out log loss over {len(folds)} folds."
            )
    solution = minimizer.minimize(restrained(setup.penalty(strength)), start, trace, warm=path is not None)
    trace.require_convergence(solution)
    return Estimate(
        estimator="penalized",
        theta=solution.theta,
        trace=trace,
        distance=solution.distance,
        aliased=aliased,
        separated=separated,
        penalty=strength,
        path=path,
        warnings=warnings,
    )
