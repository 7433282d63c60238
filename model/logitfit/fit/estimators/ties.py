"""Picks one of a lasso's optima where terms repeat each other, and so can share an effect in many ways."""

from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.optimize import linprog
from scipy.sparse import csr_array

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.data import Floats
from logitfit.fit.setup import Setup
from logitfit.solvers.minimizer import Minimizer
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Solution

# A term at 0 can take over an effect only if the loss pulls on it as hard as the penalty holds it.
_NEARLY_TIED = 0.99
# The objective outweighs the order of preference by this much, so that only ties are broken.
_OBJECTIVE_WEIGHT = 1e8
_ROUNDING = 1e-9
# A term with less of its curvature than this to itself repeats the others.
_FLAT = 1e-11


def break_ties(setup: Setup, minimizer: Minimizer, penalty: Penalty, solution: Solution) -> Floats:
    """Earlier terms take the effect, as under aliasing, except that a category's first level comes last."""
    theta, gradient = solution.theta, solution.gradient
    assert gradient is not None
    pulled = np.abs(gradient) >= _NEARLY_TIED * penalty.lasso
    terms = np.flatnonzero(penalty.free & ((theta != 0) | pulled) | (np.arange(len(theta)) == 0))
    if len(terms) > MAX_HESSIAN_TERMS + 1:
        return theta
    part = penalty.take(terms)
    # A rough Hessian is enough to show that there is no tie, which is the usual case.
    if (rough := minimizer.last_hessian(terms)) is not None and not _flat_directions(rough, part).size:
        return theta
    _, gradient, hessian = minimizer.objective.derivatives(theta, terms)
    if not (flat := _flat_directions(hessian, part)).size:
        return theta
    here, gradient = theta[terms], gradient[terms]
    pull = part.lasso * np.sign(np.where(here == 0, -gradient, here))
    cost = (_OBJECTIVE_WEIGHT * (gradient + pull) + _ranks(setup)[terms] * pull) @ flat
    lower, upper = part.face(here, gradient)
    room = np.concatenate([here - lower, upper - here])
    limited = np.isfinite(room)
    constraints: Any = csr_array(np.vstack([-flat, flat])[limited])
    result: Any = linprog(
        cost / max(np.abs(part.lasso @ np.abs(flat)).min(), 1e-300),
        constraints,
        room[limited],
        bounds=(None, None),
        options={"primal_feasibility_tolerance": 1e-10},
    )
    if not result.success:
        return theta
    moved, theta = here + flat @ result.x, theta.copy()
    theta[terms] = np.select([moved < lower + _ROUNDING, moved > upper - _ROUNDING], [lower, upper], moved)
    return theta


def _flat_directions(hessian: Floats, penalty: Penalty) -> Floats:
    """A column for each free term that repeats others: 1 for it, and what makes up for that in the rest."""
    system = hessian + np.diag(penalty.ridge)
    free = np.flatnonzero(penalty.free)
    scale = np.sqrt(system.diagonal()[free].clip(min=1e-300))
    factor, order, rank, _ = lapack.dpstrf(system[np.ix_(free, free)] / np.outer(scale, scale), tol=_FLAT)
    kept, repeats = order[:rank] - 1, order[rank:] - 1
    shares = solve_triangular(factor[:rank, :rank], factor[:rank, rank:], check_finite=False)
    flat = np.zeros((len(system), len(repeats)))
    flat[free[kept]] = -shares * scale[repeats] / scale[kept, None]
    flat[free[repeats], np.arange(len(repeats))] = 1
    flat[np.abs(flat) < _FLAT] = 0
    return flat


def _ranks(setup: Setup) -> Floats:
    """Logarithms, so that no two sets of terms are likely to add up alike."""
    places = np.arange(setup.design.size) + np.pi
    for feature, span in setup.encoding.categories():
        if feature.reference is None:
            places[1:][span] = np.roll(places[1:][span], 1)
    ranks: Floats = np.log(places)
    return ranks
