"""A small weighted sample whose loss and Hessian stand in for those of all rows."""

import numpy as np

from logitfit.engine.objective import Objective

_LEAST_ROWS = 4096
_LEAST_ROWS_PER_TERM = 10
_HESSIAN_BUDGET_IN_PASSES = 0.8
_LEAST_TILES = 8
_MEAN_SQUARE_ERROR = 0.3


def draw_sample(objective: Objective) -> Objective | None:
    """None where the data is too short to gain. A GPU reads all rows sooner than a sample is drawn."""
    design = objective.design
    rows, least = design.rows_read, max(_LEAST_ROWS, _LEAST_ROWS_PER_TERM * design.size)
    if rows < 3 * least or not design.layout.on_cpu:
        return None
    affordable = rows * min(_HESSIAN_BUDGET_IN_PASSES * design.gradient_work / design.hessian_work, 0.125)
    positive_share = objective.base_rate
    thinned = objective.thinned(int(rows / max(least, affordable)))
    if _is_typical(thinned, min(positive_share, 1 - positive_share)):
        return thinned
    if design.step > 1:
        return None
    # Gathering rows costs far more than skipping tiles, so fewer are affordable.
    return by_influence(objective, int(max(least, min(affordable, 4e6 / max(8, design.dense_width)))))


def _is_typical(thinned: Objective, rarer_share: float) -> bool:
    """Whether evenly spaced tiles, which cost nothing to draw, hold enough of every term and label."""
    design = thinned.design
    tiles = design.rows_read / design.layout.tile_rows
    if (
        design.mean_squares is None
        or tiles < _LEAST_TILES
        or rarer_share * design.rows_read < 3 * design.size
    ):
        return False
    squares = thinned.reduce(lambda part: part.column_sums(part.weight, squared=True))
    return bool(
        np.abs(squares - design.mean_squares)[1:].max(initial=abs(squares[0] - 1)) < _MEAN_SQUARE_ERROR
    )


def by_influence(objective: Objective, wanted: int) -> Objective:
    """The rows that shape the Hessian most are the likeliest to be drawn.

    Those are heavy ones, those of the rarer label, and those far from the centre, which takes in rare levels
    and the tails of skewed columns.
    """
    size, positive_share = objective.design.size, objective.base_rate
    lengths, by_label = (
        np.append(size / 2, np.ones(size - 1)),
        1 + 1 / np.array([1 - positive_share, positive_share]),
    )
    chance = objective.by_row(
        lambda part: part.times(lengths, squared=True) * part.weight * by_label.take(part.y)
    )
    reach = np.cumsum(chance)
    spacing = reach[-1] / wanted
    # One draw from each equal stretch of the total, so sorted files are covered evenly.
    draws = (np.arange(wanted) + np.random.default_rng(0).random(wanted)) * spacing
    rows, counts = np.unique(np.searchsorted(reach[:-1], draws), return_counts=True)
    return objective.take(rows, objective.weight[rows] * counts * spacing / chance[rows])
