"""Finds the numbers among a fit's features that look like identifiers or timestamps, whatever their names."""

import numpy as np

from logitfit.data import Floats, Matrix
from logitfit.values.columns import NumberColumn, TrainingSet
from logitfit.values.guess import LIKE_MEASURE

_FEWEST_IDS = 50
# The years 1990 to 2050.
_UNIX_SECONDS = (6.3e8, 2.6e9)


def identifiers(training: TrainingSet) -> list[str]:
    """The columns of whole numbers that are distinct in the way of identifiers or timestamps."""
    inputs = training.inputs
    if len(training) < _FEWEST_IDS:
        return []
    if not isinstance(inputs, Matrix):
        numbers = [c for c in inputs if isinstance(c, NumberColumn) and c.type == "number"]
    elif isinstance(values := inputs.values, np.ndarray):
        head = np.sort(values[:_FEWEST_IDS], axis=0)
        likely = (head == np.rint(head)).all(axis=0) & ((head[1:] != head[:-1]).mean(axis=0) > 0.5)
        numbers = [
            NumberColumn(inputs.name(index), values[:, index]) for index in np.flatnonzero(likely).tolist()
        ]
    else:
        return []
    return [
        column.name
        for column in numbers
        if not column.values[0] % 1 > 0
        and all(_identifies(column.name, part) for part in (column.values[:4096], column.values))
    ]


def _identifies(name: str, values: Floats) -> bool:
    values = values[~np.isnan(values)]
    if len(values) < _FEWEST_IDS or (values != np.rint(values)).any():
        return False
    in_order = (values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all()
    values.sort()
    gaps, low, high = np.diff(values), values[0], values[-1]
    ties = np.count_nonzero(gaps == 0)
    if any(_UNIX_SECONDS[0] < low / unit and high / unit < _UNIX_SECONDS[1] for unit in (1, 1e3, 1e6, 1e9)):
        return bool(2 * ties <= len(values))
    if 100 * ties > len(values):
        return False
    # Ten digits or more, and all alike at the start, as in 20240131093000.
    if low >= 1e9 and high < 1.1 * low:
        return True
    # A measurement's values may all differ too, but they bunch in the middle, and stand in no order.
    unevenness = np.abs((values - low) / (high - low) - np.linspace(0, 1, len(values))).max()
    is_even, is_packed = (
        unevenness < 1.7 / np.sqrt(len(values)),
        len(values) > 20 * (ties + 1) * np.median(gaps),
    )
    return bool(in_order or is_even or is_packed) and not LIKE_MEASURE.search(name)
