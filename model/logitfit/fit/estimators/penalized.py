"""Ridge, lasso and elastic net."""

from dataclasses import replace

import numpy as np

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.data import Bools, Floats, Ints, Matrix
from logitfit.errors import InputError
from logitfit.fit.basis import Basis, find_basis
from logitfit.fit.degeneracy import diagnose, restrain
from logitfit.fit.estimators.estimate import Estimate
from logitfit.fit.estimators.path import choose_penalty
from logitfit.fit.estimators.ties import break_ties
from logitfit.fit.feasibility import penalty_folds
from logitfit.fit.setup import Setup, set_up
from logitfit.fit.start import held, helpful_start
from logitfit.solvers.minimizer import Minimizer
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Solution, Trace
from logitfit.terms.encoding import Encoding

# Below this, in standardised units, a ridge is lost in the rounding of the loss's curvature.
_FAINT_RIDGE = 1e-9


def fit_penalized(setup: Setup, trace: Trace) -> Estimate:
    """With no penalty asked for, this is the ridge that `auto` gives a table too wide for anything else."""
    matrix, size = setup.training.inputs, setup.design.size
    if not (isinstance(matrix, Matrix) and size > MAX_HESSIAN_TERMS and 0 < setup.free[1:].sum() < size / 2):
        return _fit(setup, trace)
    # Hashed features are mostly empty columns, which would cost each step as much as full ones.
    kept = np.flatnonzero(setup.free[1:])
    training = replace(setup.training, inputs=Matrix(matrix.values[:, kept]))
    schema = replace(
        whole := setup.encoding.schema, features=[whole.features[index] for index in kept.tolist()]
    )
    found = _fit(set_up(training, setup.spec, Encoding.plain(schema), setup.design.checkpoint), trace)
    terms, theta, separated = np.append(0, kept + 1), np.zeros(size), np.zeros(size, dtype=bool)
    aliased = ~setup.penalized
    theta[terms], aliased[terms], separated[terms] = found.theta, found.aliased, found.separated
    return replace(found, theta=theta, aliased=aliased, separated=separated)


def _fit(setup: Setup, trace: Trace) -> Estimate:
    aliased, separated = _diagnose(setup, trace)
    minimizer, basis = Minimizer(setup.objective, setup.options.solver), Basis(setup.objective, setup.free)
    restraint = restrain(setup, aliased, separated)
    if setup.options.unpenalized and setup.design.size <= MAX_HESSIAN_TERMS + 1:
        plain = restraint.free & ~setup.penalized & ~separated
        basis = find_basis(setup.objective, plain, minimizer.sample, setup.bounded)
    start = basis.from_terms(held(helpful_start(setup), restraint))
    minimizer, restraint = minimizer.over(basis.objective), basis.with_own_bounds(restraint)

    def restraint_of(rows: Ints) -> Penalty:
        # A fold can be separated though all the rows are not.
        aliased_here, separated_here = _diagnose(setup, trace, rows)
        return basis.with_own_bounds(restrain(setup, aliased | aliased_here, separated_here))

    strength, path, shortfall, warnings = setup.options.penalty or "cv", None, None, []
    if isinstance(strength, str):
        try:
            folds = penalty_folds(setup.training, setup.spec)
        except InputError:
            strength = 1 / setup.total_weight
            warnings.append(
                f"There are too few rows of one label to choose a penalty, so it is {strength:.3g}."
            )
        else:
            report = trace.report.part(0, 0.9, "choosing the penalty")
            path, start, unconverged = choose_penalty(
                setup, minimizer, restraint, folds, restraint_of, report
            )
            if unconverged is not None:
                shortfall = (
                    f"A fold's fit did not converge under the penalty {unconverged:.3g}, so only stronger "
                    "ones were compared: raise max_iter to try the rest."
                )
            strength, trace.report = path.chosen, trace.report.part(0.9, 1)
            warnings.append(
                f"The penalty {strength:.3g} had the lowest held-out log loss over {len(folds)} folds."
            )
    penalty = setup.penalty(restraint, strength)
    solution = _minimize(minimizer, penalty, start, trace, warm=path is not None)
    trace.require_convergence(solution)
    theta = solution.theta
    if setup.options.l1_ratio == 1 and theta[1:].any():
        theta = break_ties(setup, minimizer, penalty, solution)
    return Estimate(
        estimator="penalized",
        theta=basis.to_terms(theta),
        trace=trace,
        distance=solution.distance,
        aliased=aliased,
        separated=separated,
        penalty=strength,
        path=path,
        shortfall=shortfall,
        warnings=warnings,
    )


def _diagnose(setup: Setup, trace: Trace, rows: Ints | None = None) -> tuple[Bools, Bools]:
    none = np.zeros(setup.design.size, dtype=bool)
    return diagnose(setup, ~setup.penalized, trace, rows) if setup.options.unpenalized else (none, none)


def _minimize(minimizer: Minimizer, penalty: Penalty, theta: Floats, trace: Trace, warm: bool) -> Solution:
    """Only the ridge decides how terms that repeat each other share their effect.

    On raw columns of large values it is too faint for a solver to feel, so those shares are solved apart.
    """
    if not penalty.is_smooth or len(theta) > MAX_HESSIAN_TERMS + 1:
        return minimizer.minimize(penalty, theta, trace, warm)
    faint = penalty.free & (penalty.ridge < _FAINT_RIDGE)
    while np.count_nonzero(penalty.ridge[faint]):
        repeats = find_basis(minimizer.objective, faint, minimizer.sample)
        if repeats.null is None:
            break
        root, narrowed = np.sqrt(penalty.ridge), replace(penalty, free=repeats.free | (penalty.free & ~faint))
        theta, warm = minimizer.minimize(narrowed, theta, trace, warm).theta, True
        theta = theta - repeats.null @ np.linalg.lstsq(repeats.null * root[:, None], root * theta)[0]
        # Rows that are fitted almost exactly curve the loss so little that the same ridge is felt after all.
        still_faint = faint & (penalty.ridge < 4 * _FAINT_RIDGE * minimizer.objective.diagonal(theta))
        if np.array_equal(still_faint, faint):
            return minimizer.minimize(narrowed, theta, trace, warm)
        faint = still_faint
    return minimizer.minimize(penalty, theta, trace, warm)
