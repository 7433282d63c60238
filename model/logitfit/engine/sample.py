"""A small weighted sample whose loss and Hessian stand in for those of all rows."""

import numpy as np

from logitfit.engine.objective import Objective

_LEAST_ROWS = 4096
_LEAST_ROWS_PER_TERM = 10
_HESSIAN_BUDGET_IN_PASSES = 0.5


def draw_sample(objective: Objective) -> Objective | None:
    """None where the data is too short to gain.

    The rows that shape the Hessian most are the likeliest to be drawn: heavy ones, those of the rarer label,
    and those far from the centre, which takes in rare levels and the tails of skewed columns.
    """
    design, signed = objective.design, objective.signed_weight
    affordable = design.rows * _HESSIAN_BUDGET_IN_PASSES * design.gradient_work / design.hessian_work
    wanted = int(max(_LEAST_ROWS, _LEAST_ROWS_PER_TERM * design.size, min(affordable, design.rows / 10)))
    if design.rows < 3 * wanted:
        return None
    positive_share = (1 + signed.sum()) / 2
    chance = design.squared_norms()
    chance += design.size / 2
    chance *= np.maximum(signed * (1 + 1 / positive_share), signed * -(1 + 1 / (1 - positive_share)))
    reach = np.cumsum(chance)
    spacing = reach[-1] / wanted
    # One draw from each equal stretch of the total, so sorted files are covered evenly.
    draws = (np.arange(wanted) + np.random.default_rng(0).random(wanted)) * spacing
    rows, counts = np.unique(np.searchsorted(reach[:-1], draws), return_counts=True)
    offset = None if objective.offset is None else objective.offset[rows]
    return Objective(design.take(rows), signed[rows] * counts * spacing / chance[rows], offset)
