"""Rows in order of score, which every metric and threshold is read from."""

from dataclasses import dataclass

import numpy as np

from logitfit.data import Bools, Floats, Ints


@dataclass(frozen=True)
class Ranking:
    """The distinct scores, highest first, and the weight of each label at each of them."""

    scores: Floats
    positive: Floats
    negative: Floats


def rank(y: Bools, scores: Floats, weight: Floats | None) -> Ranking:
    # Subtracting from 0 reverses the order and leaves no negative zero.
    keys = np.subtract(0.0, scores, dtype=float)
    bits = keys.view(np.int64)
    bits &= ~1
    if weight is None:
        # With the label in the score's last bit, a plain sort does the work of a far slower argsort.
        bits |= y
        keys.sort()
        positive = np.bitwise_and(bits, 1, out=np.empty(len(y)), casting="unsafe")
        bits &= ~1
        negative = 1.0 - positive
    else:
        order = np.argsort(keys)
        if not weight.all():
            order = order[weight[order] > 0]
        keys, negative = keys.take(order), weight.take(order).astype(float, copy=False)
        positive = negative * y.take(order)
        negative -= positive
    np.subtract(0.0, keys, out=keys)
    differs = keys[1:] != keys[:-1]
    if differs.all():
        return Ranking(keys, positive, negative)
    starts = np.concatenate([[0], np.flatnonzero(differs) + 1])
    return Ranking(keys[starts], np.add.reduceat(positive, starts), np.add.reduceat(negative, starts))


def count_above(descending: Floats, values: Floats | float) -> Ints:
    """How many of `descending` exceed each value."""
    return np.asarray(len(descending) - np.searchsorted(descending[::-1], values, side="right"))
