"""The bins of a Distribution, shared by the training profile and by drift."""

import math

import numpy as np

from logitfit.data import Floats, Ints
from logitfit.values.columns import CategoryColumn

_BINS, _SEVERAL_BINS = 10, 0.2


def decile_edges(values: Floats, weight: Floats | None) -> list[float]:
    """Edges lie midway between two values, so that rounding moves no row into another bin."""
    order = None if weight is None else np.argsort(values)
    ordered = np.sort(values) if order is None else values[order]
    ordered = ordered[: ordered.searchsorted(np.nan)]
    if not len(ordered):
        return []
    (steps,) = (ordered[1:] != ordered[:-1]).nonzero()
    if not len(steps):
        constant = float(ordered[0])
        reach = abs(constant) * 1e-6 + 1e-12
        return [edge for edge in (constant - reach, constant + reach) if math.isfinite(edge)]
    if weight is None:
        below = (steps + 1) / len(ordered)
    else:
        running = np.cumsum(weight[order][: len(ordered)])
        below = running[steps] / running[-1]
    cuts = steps[_cuts(below)]
    return sorted(set((ordered[cuts] / 2 + ordered[cuts + 1] / 2).tolist()))


def _cuts(below: Floats) -> Ints:
    """Which steps between distinct values part the bins, given the share of the weight below each.

    A value that would fill several bins gets one, and the other values share the rest. Otherwise a column
    that is mostly 0 would have one bin for all else, and could change scale unseen.
    """
    shares = np.append(below, 1) - np.append(0, below)
    heavy = shares >= _SEVERAL_BINS
    if not heavy.any():
        return _nearest(below, _BINS)
    beside = np.flatnonzero(heavy[:-1] | heavy[1:])
    running = np.cumsum(shares * ~heavy)
    if heavy.all():
        return beside
    return np.append(beside, _nearest(running[:-1] / running[-1], _BINS - int(heavy.sum())))


def _nearest(below: Floats, bins: int) -> Ints:
    return (below[1:] + below[:-1]).searchsorted(2 * np.arange(1, bins) / bins)


def number_bins(values: Floats, edges: list[float]) -> Ints:
    """Each value's bin, the last being for gaps."""
    # With so few edges, comparing with each is several times faster than a binary search.
    bins = (values > np.array(edges)[:, None]).sum(axis=0, dtype=np.uint8)
    bins[np.isnan(values)] = len(edges) + 1
    return np.asarray(bins, dtype=np.intp)


def level_bins(column: CategoryColumn, levels: list[str]) -> Ints:
    """For each code of `column`, its bin: one of `levels`, then all other levels, then gaps."""
    bin_of = {level: index for index, level in enumerate(levels)}
    other, gap = len(levels), len(levels) + 1
    return np.array([*(bin_of.get(level, other) for level in column.levels), gap, other])
