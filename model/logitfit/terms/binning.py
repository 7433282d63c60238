"""Chooses the bins of a number, or the groups of a category's levels, from the labels."""

import numpy as np
from scipy.special import xlogy

from logitfit.data import Floats, Ints
from logitfit.options import Direction

_CANDIDATES = 40
_LEAST_SHARE, _LEAST_ROWS = 0.01, 10
# In log likelihood, for each bin. Their effects are shrunk afterwards, so a doubtful bin does little harm.
_PRICE = 1.0
# Rows at the overall rate that each level is ranked as if it had too.
_PRIOR_ROWS = 10


def choose_edges(
    values: Floats, rows: Floats, positives: Floats, directions: list[Direction | None]
) -> tuple[list[float], Direction | None]:
    """For rising distinct values. Also gives the one of `directions` that suits them best."""
    starts = _even_starts(rows)
    totals = np.add.reduceat(rows, starts), np.add.reduceat(positives, starts)
    (_, firsts), direction = max(
        ((_partition(*totals, each), each) for each in directions), key=lambda each: each[0][0]
    )
    return [_roundest(values[first - 1], values[first]) for first in starts[firsts[1:]]], direction


def choose_groups(rows: Floats, positives: Floats) -> list[int]:
    """Levels of like rates go together. Rare ones first become one, or their luck would rank them."""
    is_rare = rows < max(_LEAST_ROWS, _LEAST_SHARE / 2 * rows.sum())
    pooled = np.unique(np.where(is_rare, -1, np.arange(len(rows))), return_inverse=True)[1]
    rows, positives = (np.bincount(pooled, each).astype(float) for each in (rows, positives))
    order = np.argsort(
        (positives + _PRIOR_ROWS * positives.sum() / rows.sum()) / (rows + _PRIOR_ROWS), kind="stable"
    )
    firsts = _partition(rows[order], positives[order], None)[1]
    groups: list[int] = (np.searchsorted(firsts, np.argsort(order)[pooled], side="right") - 1).tolist()
    return groups


def _even_starts(rows: Floats) -> Ints:
    """Of runs of about equal weight. A value that fills several is a run of its own."""
    if len(rows) <= _CANDIDATES:
        return np.arange(len(rows))
    middles = (np.cumsum(rows) - rows / 2) / rows.sum()
    starts: Ints = np.unique((middles * _CANDIDATES).astype(int), return_index=True)[1]
    return starts


def _partition(rows: Floats, positives: Floats, direction: Direction | None) -> tuple[float, list[int]]:
    """The highest log likelihood, less the bins' price, and the item that each of its bins starts at.

    By dynamic programming: best[i, j] is of the items before j, where the last bin starts at i.
    """
    count = len(rows)
    sizes, hits = (np.append(0, np.cumsum(each)) for each in (rows, positives))
    sizes, hits = sizes - sizes[:, None], hits - hits[:, None]
    least = min(max(_LEAST_ROWS, _LEAST_SHARE * sizes[0, -1]), sizes[0, -1])
    rates = (hits / np.where(sizes > 0, sizes, 1)).clip(0, 1)
    with np.errstate(invalid="ignore"):
        own = sizes * (xlogy(rates, rates) + xlogy(1 - rates, 1 - rates)) - _PRICE
    best, before = np.where(sizes >= least, own, -np.inf), np.zeros(sizes.shape, int)
    sign = {"increasing": 1, "decreasing": -1, None: 0}[direction]
    for first in range(1, count):
        is_in_order = sign * (rates[first] - rates[:first, first, None]) >= 0
        earlier = np.where(is_in_order, best[:first, first, None], -np.inf)
        before[first] = earlier.argmax(axis=0)
        best[first] += earlier.max(axis=0)
    firsts, end = [int(best[:count, count].argmax())], count
    while firsts[0]:
        firsts, end = [int(before[firsts[0], end]), *firsts], firsts[0]
    return float(best[:count, count].max()), firsts


def _roundest(low: float, high: float) -> float:
    """The edge of fewest digits that parts them. Only a whole one may be `low` itself, since text rounds."""
    if low % 1 == 0:
        return float(low)
    edges = (float(f"{low / 2 + high / 2:.{digits}g}") for digits in range(1, 18))
    return next((edge for edge in edges if low < edge < high), float(low))
