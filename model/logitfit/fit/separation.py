"""Whether a maximum-likelihood estimate exists, and if not, which terms run away.

The rows overlap exactly when some strictly positive weights balance them (Stiemke's lemma). At any theta the
residuals are positive weights that miss by the gradient, and a Newton step corrects them and keeps them
positive as long as it moves no row's log-odds by 1. So a short Newton step is a proof of existence.

Without that proof, rows that keep running away are set aside until the rest do prove to overlap. Only
directions that leave the rest unmoved can then separate anything, which makes the exact test small.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog
from scipy.sparse import csr_array, eye_array, hstack

from logitfit.base.memory import reserve
from logitfit.data import Bools, Floats
from logitfit.engine.objective import Objective
from logitfit.errors import FitError
from logitfit.fit.basis import Basis, find_basis, is_well_conditioned
from logitfit.solvers.minimizer import Minimizer, newton_step
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Trace

# Enough for nearly any fit that has an optimum; one that has none would go on for ever.
ITERATIONS_BEFORE_DOUBT = 20
_SHORT_SHIFT = 0.1
_LEAST_CURVATURE = 1e-10
_FAINTEST_HESSIAN = 1e-8
_FAR_MARGIN = 7
_NEGLIGIBLE = 1e-7
_ROUNDING = 1e-11
_MOST_ROUNDS = 60
_LINEAR_PROGRAM_SECONDS = 60
_LEAST_ROWS_PER_PROGRAM = 200
_SURELY_POSITIVE = 1e-3
_PROGRAM_ENTRY_BYTES = 250
_PURPOSE = "Checking whether the labels are separated"
_UNDECIDED = (
    "Could not tell whether the labels are separated, as the data is too ill-conditioned: add a penalty."
)


def proves_overlap(
    objective: Objective, free: Bools, hessian: Floats, step: Floats, standardised: bool = False
) -> bool:
    """`step` is the Newton step that this exact Hessian gives.

    `standardised` says that no term's mean square is above 1 under the objective's own weights.
    """
    # Once every row has run far enough, the step is short only because the damping outweighs the Hessian.
    if not is_well_conditioned(
        hessian / max(hessian.diagonal().max(), _FAINTEST_HESSIAN), free, _LEAST_CURVATURE
    ):
        return False
    # Mean squares of 1 limit how long any one row can be, which saves a pass.
    if standardised and step @ step * len(step) < _SHORT_SHIFT**2 * objective.weight.min():
        return True
    shift = objective.reduce(
        lambda part: np.abs(part.times(step)).max(initial=0, where=part.weight > 0), np.maximum
    )
    return bool(shift < _SHORT_SHIFT)


def find_separated(basis: Basis, theta: Floats | None, trace: Trace, limits: Floats | None = None) -> Bools:
    """The terms with no finite estimate, given the end of a fit if there was one.

    Bounds allow only the directions d with `limits @ d >= 0`.
    """
    objective, size = basis.objective, len(basis.free)
    weight = objective.weight
    if theta is None or objective.offset is not None or weight.min() < weight.max():
        # Neither weights nor offsets bear on separation, and without them it is better conditioned.
        objective = replace(objective, weight=np.full(len(weight), 1 / len(weight)), offset=None)
        aside = trace.aside(tol=1e-3, max_iter=ITERATIONS_BEFORE_DOUBT)
        theta = Minimizer(objective).minimize(Penalty.none(basis.free), np.zeros(size), aside).theta
    null, theta = _unblocked_directions(Basis(objective, basis.free, rounding=basis.rounding), theta, trace)
    if null is None:
        return np.zeros(size, dtype=bool)
    limits = np.zeros((0, null.shape[1])) if limits is None else limits @ basis.to_terms(null)
    directions = null @ _separating_span(objective, null, theta, limits)
    # Rounding is cleared in the fit's basis, since near twins' huge coefficients would hide the other terms.
    directions *= np.abs(directions) > _ROUNDING * np.abs(directions).max(axis=0)
    separated: Bools = (
        np.abs(basis.to_terms(directions)) > _NEGLIGIBLE * np.abs(directions).max(axis=0)
    ).any(axis=1)
    return separated & (np.arange(size) > 0)


def _unblocked_directions(whole: Basis, theta: Floats, trace: Trace) -> tuple[Floats | None, Floats]:
    """The directions that move no row which is proved to overlap, and the theta that was reached."""
    kept, part = np.ones(whole.objective.design.rows, dtype=bool), whole
    for _ in range(_MOST_ROUNDS):
        objective, penalty, here = part.objective, Penalty.none(part.free), part.from_terms(theta)
        hessian, step = newton_step(objective, penalty, here)
        if proves_overlap(objective, part.free, hessian, step):
            return part.null, theta
        ahead, outward = (_towards_labels(objective, vector) for vector in (here, step))
        leaving = kept & (((ahead > _FAR_MARGIN) & (outward > 3 * _SHORT_SHIFT)) | (ahead > 2 * _FAR_MARGIN))
        kept &= ~leaving
        if not kept.any() or ahead.min() > _NEGLIGIBLE:
            return np.eye(len(theta))[:, whole.free], theta
        if leaving.any():
            part = find_basis(whole.objective.only(np.flatnonzero(kept)), whole.free, rounding=whole.rounding)
        else:
            aside = trace.aside(tol=1e-3, max_iter=6)
            theta = part.to_terms(Minimizer(objective, "newton").minimize(penalty, here, aside).theta)
    raise FitError(_UNDECIDED)


def _separating_span(objective: Objective, null: Floats, theta: Floats, limits: Floats) -> Floats:
    """The span, within `null`, of the directions that move rows only towards their own label."""
    count = null.shape[1]
    lengths = np.linalg.norm(null, axis=0)
    blend = null @ (np.random.default_rng(0).uniform(1, 2, count) / lengths)
    moved = np.flatnonzero(np.abs(_towards_labels(objective, blend)) > _NEGLIGIBLE)
    if not len(moved):
        return np.zeros((count, 0))
    part = (
        objective if len(moved) == objective.design.rows else objective.take(moved, objective.weight[moved])
    )
    # The fit has usually run along a direction that separates all of these rows, and that settles it.
    guess = np.linalg.lstsq(null, theta, rcond=None)[0]
    if not len(limits) and _towards_labels(part, null @ guess).min() > _NEGLIGIBLE:
        return np.eye(count)
    reserve(4 * 8 * len(moved) * count, _PURPOSE)
    rows = np.column_stack([_towards_labels(part, direction) for direction in (null / lengths).T])
    span: Floats = _span_of_cone(_unit_rows(np.vstack([limits / lengths, rows]))) / lengths[:, None]
    return span


def _towards_labels(objective: Objective, direction: Floats) -> Floats:
    """How far it moves each row towards that row's own label."""
    return objective.by_row(lambda part: part.times(direction) * (2.0 * part.y - 1))


def _unit_rows(rows: Floats) -> Floats:
    lengths = np.linalg.norm(rows, axis=1)
    unit: Floats = rows[lengths > _NEGLIGIBLE] / lengths[lengths > _NEGLIGIBLE, None]
    return unit


def _span_of_cone(rows: Floats) -> Floats:
    """Of the directions v with no row·v below 0. Few rows bound them, so others join as they object."""
    batch = max(_LEAST_ROWS_PER_PROGRAM, 4 * rows.shape[1])
    chosen = np.arange(len(rows)) % -(-len(rows) // batch) == 0
    while True:
        tied, direction = _widest_direction(np.unique(rows[chosen].round(12) + 0.0, axis=0))
        span = (
            null_space(np.linalg.qr(tied, mode="r"), rcond=_NEGLIGIBLE)
            if len(tied)
            else np.eye(len(direction))
        )
        products = rows @ direction
        doubtful = np.flatnonzero(~chosen & (products < _SURELY_POSITIVE))
        doubtful = doubtful[np.linalg.norm(rows[doubtful] @ span, axis=1) > _NEGLIGIBLE]
        if not len(doubtful):
            return span
        chosen[doubtful[np.argsort(products[doubtful])][:: -(-len(doubtful) // batch)]] = True


def _widest_direction(rows: Floats) -> tuple[Floats, Floats]:
    """The rows that must stay at 0, and a v that lifts the rest: maximise Σt, 0 ≤ t ≤ min(1, row·v)."""
    count, width = rows.shape
    reserve(_PROGRAM_ENTRY_BYTES * int(np.count_nonzero(rows)) + 2 * rows.nbytes, _PURPOSE)
    constraints: Any = hstack([csr_array(-rows), eye_array(count)])
    result: Any = linprog(
        np.append(np.zeros(width), -np.ones(count)),
        A_ub=constraints,
        b_ub=np.zeros(count),
        bounds=[(None, None)] * width + [(0, 1)] * count,
        options={"time_limit": _LINEAR_PROGRAM_SECONDS},
    )
    if not result.success:
        raise FitError(_UNDECIDED)
    return rows[result.x[width:] < 0.5], result.x[:width]
