"""The bins of a Distribution, shared by the training profile and by drift."""

import math

import numpy as np

from logitfit.data import Floats, Ints
from logitfit.features.columns import CategoryColumn

_DECILES = np.arange(1, 10) / 10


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
    nearest = steps[(below[1:] + below[:-1]).searchsorted(2 * _DECILES)]
    return sorted(set((ordered[nearest] / 2 + ordered[nearest + 1] / 2).tolist()))


def number_bins(values: Floats, edges: list[float]) -> Ints:
    """Each value's bin, the last being for gaps."""
    # With ten edges or fewer, comparing with each is several times faster than a binary search.
    bins = (values > np.array(edges)[:, None]).sum(axis=0, dtype=np.uint8)
    bins[np.isnan(values)] = len(edges) + 1
    return np.asarray(bins, dtype=np.intp)


def level_bins(column: CategoryColumn, levels: list[str]) -> Ints:
    """For each code of `column`, its bin: one of `levels`, then all other levels, then gaps."""
    bin_of = {level: index for index, level in enumerate(levels)}
    other, gap = len(levels), len(levels) + 1
    return np.array([*(bin_of.get(level, other) for level in column.levels), gap, other])
