"""Why a row scores as it does: how far each feature moves it from the average training row."""

import numpy as np
from scipy.sparse import csr_array

from logitfit.data import Floats, Ints, Matrix
from logitfit.scoring.margins import Effects
from logitfit.values.columns import Inputs

NO_REASON = -1


def baseline(effects: Effects) -> float:
    """The average training margin, any offset aside."""
    return (
        effects.equation.alpha
        + float(effects.averages.sum())
        + sum(each.average for _, each in effects.pieces)
    )


def contributions(effects: Effects, inputs: Inputs, rows: int) -> Floats:
    """A row for each row and a column for each feature. With the baseline and offset, they sum to margins."""
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(inputs, Matrix):
            dense = inputs.values.toarray() if isinstance(inputs.values, csr_array) else inputs.values
            result: Floats = dense * effects.slopes
        else:
            result = np.empty((len(inputs), rows)).T
            for index, column in enumerate(inputs):
                result[:, index] = effects.of(index, column)
        result -= effects.averages
        for (places, piecewise), effect in zip(effects.pieces, effects.of_pieces(inputs), strict=True):
            for place in (sharing := set(places)):
                result[:, place] += (effect - piecewise.average) / len(sharing)
    np.nan_to_num(result, copy=False)
    return result


def reasons(effects: Effects, inputs: Inputs, rows: int, count: int) -> Ints:
    """For each row, the features that most raise its score, strongest first, padded with NO_REASON."""
    count = min(count, len(effects.slopes))
    if isinstance(inputs, Matrix) and isinstance(inputs.values, csr_array) and not effects.pieces:
        return _sparse_reasons(effects, inputs.values, count)
    raised = contributions(effects, inputs, rows)
    strongest = np.argsort(-raised, axis=1, kind="stable")[:, :count]
    return np.where(np.take_along_axis(raised, strongest, axis=1) > 0, strongest, NO_REASON)


def _sparse_reasons(effects: Effects, values: csr_array, count: int) -> Ints:
    """A row's candidates are its stored entries, and the features whose absence raises a score most."""
    rows, width = values.shape
    stored = np.diff(values.indptr)
    row = np.repeat(np.arange(rows), stored)
    with np.errstate(over="ignore"):
        raised = values.data * effects.slopes[values.indices] - effects.averages[values.indices]

    # Enough absences that `count` are left when those the row does hold are struck out.
    wanted = np.minimum(stored + count, width)
    absent_row = np.repeat(np.arange(rows), wanted)
    absent = effects.lowest_averages[_places(wanted)]
    truly = ~np.isin(absent_row * width + absent, row * width + values.indices)
    row = np.concatenate([row, absent_row[truly]])
    feature = np.concatenate([values.indices, absent[truly]])
    raised = np.concatenate([raised, -effects.averages[absent[truly]]])

    order = np.lexsort((feature, -raised, row))
    place = _places(np.bincount(row, minlength=rows))
    chosen = (place < count) & (raised[order] > 0)
    result = np.full((rows, count), NO_REASON)
    result[row[order][chosen], place[chosen]] = feature[order][chosen]
    return result


def _places(lengths: Ints) -> Ints:
    """0, 1, 2, ... within each of consecutive runs."""
    return np.asarray(np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths))
