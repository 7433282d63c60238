"""Picks one of a lasso's optima where terms repeat each other, and so can share an effect in many ways."""

from typing import Any

import numpy as np
from scipy.optimize import linprog

from logitfit.data import Floats
from logitfit.estimators.setup import Setup
from logitfit.features.schema import CategoryFeature
from logitfit.limits import MAX_HESSIAN_TERMS
from logitfit.solvers.minimizer import Minimizer
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.quadratic import flat_directions

# A term at 0 can take over an effect only if the loss pulls on it as hard as the penalty holds it.
_NEARLY_TIED = 0.99
# The objective outweighs the order of preference by this much, so that only ties are broken.
_OBJECTIVE_WEIGHT = 1e8
_ROUNDING = 1e-9


def break_ties(setup: Setup, minimizer: Minimizer, penalty: Penalty, theta: Floats) -> Floats:
    """Earlier terms take the effect, as under aliasing, except that a category's first level comes last."""
    gradient = minimizer.gradient(theta)
    pulled = np.abs(gradient) >= _NEARLY_TIED * penalty.lasso
    terms = np.flatnonzero(penalty.free & ((theta != 0) | pulled) | (np.arange(len(theta)) == 0))
    if len(terms) > MAX_HESSIAN_TERMS + 1:
        return theta
    part = penalty.take(terms)
    # A rough Hessian is enough to show that there is no tie, which is the usual case.
    if not len(flat_directions(minimizer.rough_hessian(theta, terms), part)[0]):
        return theta
    _, gradient, hessian = minimizer.objective.derivatives(theta, terms)
    repeats, flat = flat_directions(hessian, part)
    if not len(repeats):
        return theta
    here, gradient = theta[terms], gradient[terms]
    pull = part.lasso * np.sign(np.where(here == 0, -gradient, here))
    cost = (_OBJECTIVE_WEIGHT * (gradient + pull) + _ranks(setup)[terms] * pull) @ flat
    lower, upper = part.face(here, gradient)
    room = np.concatenate([here - lower, upper - here])
    limited = np.isfinite(room)
    result: Any = linprog(
        cost / max(np.abs(part.lasso @ np.abs(flat)).min(), 1e-300),
        np.vstack([-flat, flat])[limited],
        room[limited],
        bounds=(None, None),
        options={"primal_feasibility_tolerance": 1e-10},
    )
    if not result.success:
        return theta
    moved, theta = here + flat @ result.x, theta.copy()
    theta[terms] = np.select([moved < lower + _ROUNDING, moved > upper - _ROUNDING], [lower, upper], moved)
    return theta


def _ranks(setup: Setup) -> Floats:
    """Logarithms, so that no two sets of terms are likely to add up alike."""
    places = np.arange(setup.design.size) + np.pi
    for feature, span in setup.schema.spans():
        if isinstance(feature, CategoryFeature) and feature.reference is None:
            places[1:][span] = np.roll(places[1:][span], 1)
    ranks: Floats = np.log(places)
    return ranks
