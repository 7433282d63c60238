"""Finds the columns that alone predict the target perfectly, which is usually a leak."""

import numpy as np

from logitfit.data import Bools, Floats, Ints, Matrix
from logitfit.features.columns import CategoryColumn, Column, TrainingSet

# A few rows of each label clear nearly every column, so only the rest are read in full.
_FIRST_LOOK = 32


def perfect_predictors(training: TrainingSet) -> list[str]:
    y, inputs = training.y, training.inputs
    by_label = [np.flatnonzero(y), np.flatnonzero(~y)]
    few = np.concatenate([rows[:: -(-len(rows) // _FIRST_LOOK)] for rows in by_label])
    if isinstance(inputs, Matrix):
        return _in_matrix(inputs, y, few)
    return [
        column.name
        for column in inputs
        if _predicts(column.take(few), y[few]) and _predicts(column, y, whole=True)
    ]


def _parted(values: Floats, y: Bools) -> Bools:
    """For each column, whether one cut parts the labels. Gaps are passed over."""
    positive, negative = values[y], values[~y]
    above = np.fmin.reduce(positive) > np.fmax.reduce(negative)
    parted: Bools = above | (np.fmax.reduce(positive) < np.fmin.reduce(negative))
    return parted


def _predicts(column: Column, y: Bools, whole: bool = False) -> bool:
    if isinstance(column, CategoryColumn):
        positive, negative = (
            np.bincount(column.codes[rows], minlength=len(column.levels) + 1) > 0 for rows in (y, ~y)
        )
        # Levels of one row each are pure whatever the labels are.
        repeats = not whole or 2 * (positive | negative).sum() <= len(y)
        return bool(repeats and not (positive & negative).any())
    gaps = np.isnan(column.values)
    if gaps[y].any() and gaps[~y].any():
        return False
    return bool(gaps[y].all() or gaps[~y].all() or _parted(column.values, y))


def _in_matrix(matrix: Matrix, y: Bools, few: Ints) -> list[str]:
    values = matrix.values
    if isinstance(values, np.ndarray):
        suspects = np.flatnonzero(_parted(values[few], y[few]))
        columns = values[:, suspects]
    else:
        # A sparse column can part the labels only if it is filled in for all rows of one of them.
        filled = np.flatnonzero(np.bincount(values[few].indices) >= min(y[few].sum(), (~y[few]).sum()))
        suspects = filled[_parted(values[few][:, filled].toarray(), y[few])][:100]
        columns = values[:, suspects].toarray() if len(suspects) else np.zeros((len(y), 0))
    found = suspects[_parted(columns, y)].tolist()
    names = matrix.column_names if found else []
    return [names[index] for index in found]
