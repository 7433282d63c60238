"""Finds the columns that alone predict the target perfectly, or nearly, which is usually a leak."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from logitfit.data import Bools, Floats, Ints, Matrix
from logitfit.inputs.roles import matrix_column
from logitfit.values.columns import CategoryColumn, NumberColumn, TrainingSet

# Guessing the commoner label can be right on nearly all rows, so each label has its own limit too.
_MOST_WRONG, _MOST_WRONG_OF_A_LABEL = 0.02, 0.25
# This many rows of each label clear nearly every column, so only the rest are read in full.
_FIRST_LOOK = 128
_MOST_SUSPECTS = 100


def near_perfect_predictors(training: TrainingSet) -> list[str]:
    few = np.concatenate([_spread(training, members) for members in (training.y, ~training.y)])
    found = {name for name, values in _suspect_numbers(training, few) if _one_cut_predicts(values, training)}
    if isinstance(training.inputs, Matrix):
        return sorted(found)
    for column in training.inputs:
        if isinstance(column, CategoryColumn) and _levels_predict(column, training, few):
            found.add(column.name)
    return [column.name for column in training.inputs if column.name in found]


def _spread(training: TrainingSet, members: Bools) -> Ints:
    """Rows of one label, at even steps of its weight."""
    rows, steps = np.flatnonzero(members), (np.arange(_FIRST_LOOK) + 0.5) / _FIRST_LOOK
    if training.weight is None:
        return rows.take((steps * len(rows)).astype(int))
    running = np.cumsum(training.weight[rows])
    return np.asarray(rows[np.searchsorted(running, steps * running[-1])])


def _suspect_numbers(training: TrainingSet, few: Ints) -> Iterator[tuple[str, Floats]]:
    """Each column, in each arrangement, in which the labels of a few rows are far apart."""
    inputs = training.inputs
    if not isinstance(inputs, Matrix):
        numbers = [column for column in inputs if isinstance(column, NumberColumn)]
        sample = np.array([column.values[few] for column in numbers]).reshape(-1, len(few))
    elif isinstance(inputs.values, np.ndarray):
        places, sample = np.arange(inputs.values.shape[1]), inputs.values[few].T
    else:
        # A sparse column can part the labels only if it is filled in for most rows of one of them.
        places = np.flatnonzero(np.bincount(inputs.values[few].indices) >= _FIRST_LOOK / 2)
        sample = inputs.values[few][:, places].toarray().T
    ordered = np.sort(sample.reshape(-1, 2, _FIRST_LOOK))
    for arrange in _arrangements(ordered):
        for index in _apart(arrange(sample, slice(None)))[:_MOST_SUSPECTS]:
            if isinstance(inputs, Matrix):
                name = inputs.name(int(places[index]))
                values = matrix_column(inputs, places[index], name).values.to_numpy()
            else:
                name, values = numbers[index].name, numbers[index].values
            yield name, arrange(values[None], [index])[0]


def _arrangements(ordered: Floats) -> Iterator[Callable[[Floats, Any], Floats]]:
    """Ways to line up columns' values, so that one cut also finds a leak through gaps or one value."""
    yield lambda values, _: np.nan_to_num(values, nan=np.inf)
    if np.isnan(ordered[..., -1]).any():
        yield lambda values, _: np.nan_to_num(values, nan=-np.inf)
    for label in (0, 1):
        usual = ordered[:, label, _FIRST_LOOK // 2, None]
        if (ordered[:, label, _FIRST_LOOK // 4] == ordered[:, label, -_FIRST_LOOK // 4]).any():
            yield lambda values, columns, usual=usual: 1.0 * (values == usual[columns])  # type: ignore[misc]


def _apart(sample: Floats) -> list[int]:
    """The columns in which most of one label's rows lie beyond nine in ten of the other's."""
    ordered = np.sort(sample.reshape(-1, 2, _FIRST_LOOK))
    most, nearly_all, others = 3 * _FIRST_LOOK // 8, _FIRST_LOOK // 10, ordered[:, ::-1]
    apart = (ordered[..., most] > others[..., -nearly_all]) | (ordered[..., -most] < others[..., nearly_all])
    suspects: list[int] = np.flatnonzero(apart.any(axis=1)).tolist()
    return suspects


def _by_label(bins: Ints, training: TrainingSet) -> tuple[Floats, Floats]:
    """The weight of the negatives and of the positives in each bin."""
    totals = np.bincount(2 * bins.astype(np.intp) + training.y, training.weight, 2 * int(bins.max()) + 2)
    return totals[::2].astype(float), totals[1::2].astype(float)


def _few_wrong(wrong: tuple[Floats, Floats], negatives: float, positives: float) -> bool:
    within = (wrong[0] <= _MOST_WRONG_OF_A_LABEL * negatives) & (
        wrong[1] <= _MOST_WRONG_OF_A_LABEL * positives
    )
    return bool(np.any(within & (wrong[0] + wrong[1] <= _MOST_WRONG * (negatives + positives))))


def _one_cut_predicts(values: Floats, training: TrainingSet) -> bool:
    negative, positive = map(np.cumsum, _by_label(np.unique(values, return_inverse=True)[1], training))
    either_way = (negative[-1] - negative, positive), (negative, positive[-1] - positive)
    return any(_few_wrong(wrong, negative[-1], positive[-1]) for wrong in either_way)


def _levels_predict(column: CategoryColumn, training: TrainingSet, few: Ints) -> bool:
    sampled = (
        np.bincount(codes, minlength=len(column.levels) + 1) for codes in np.split(column.codes[few], 2)
    )
    if np.minimum(*sampled).sum() > 0.2 * len(few):
        return False
    negative, positive = _by_label(column.codes, training)
    sizes = np.bincount(column.codes, training.counts)
    # A level of few rows looks pure whatever the labels are. So one row of it has no vote, and a level of one
    # row is passed over.
    one_row, totals = (negative + positive) / sizes.clip(min=1), (negative.sum(), positive.sum())
    negative, positive = negative * (sizes > 1), positive * (sizes > 1)
    wrong = (
        negative[(negative - one_row) * totals[1] <= positive * totals[0]].sum(),
        positive[(positive - one_row) * totals[0] <= negative * totals[1]].sum(),
    )
    judged = negative.sum(), positive.sum()
    return bool(2 * judged[0] > totals[0] and 2 * judged[1] > totals[1]) and _few_wrong(wrong, *judged)
