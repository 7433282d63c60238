"""Finds the columns that should not be features: those that give the target away, and identifiers."""

import numpy as np

from logitfit.data import Bools, Floats, Ints, Matrix
from logitfit.features.columns import CategoryColumn, NumberColumn, TrainingSet
from logitfit.features.guess import LIKE_MEASURE

# Guessing the commoner label can be right on nearly all rows, so each label has its own limit too.
_MOST_WRONG, _MOST_WRONG_OF_A_LABEL = 0.02, 0.1
# This many rows of each label clear nearly every column, so only the rest are read in full.
_FIRST_LOOK = 128
_MOST_SUSPECTS = 100
_FEWEST_IDS = 50
# The years 1990 to 2050.
_UNIX_SECONDS = (6.3e8, 2.6e9)


def near_perfect_predictors(training: TrainingSet) -> list[str]:
    few = np.concatenate([_spread(training, members) for members in (training.y, ~training.y)])
    found = {column.name for column in _suspect_numbers(training, few) if _one_cut_predicts(column, training)}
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


def _suspect_numbers(training: TrainingSet, few: Ints) -> list[NumberColumn]:
    inputs = training.inputs
    if not isinstance(inputs, Matrix):
        numbers = [column for column in inputs if isinstance(column, NumberColumn)]
        sample = np.array([column.values[few] for column in numbers]).reshape(-1, len(few))
        return [numbers[index] for index in _apart(sample)]
    values = inputs.values
    if isinstance(values, np.ndarray):
        return [NumberColumn(inputs.name(index), values[:, index]) for index in _apart(values[few].T)]
    # A sparse column can part the labels only if it is filled in for most rows of one of them.
    filled = np.flatnonzero(np.bincount(values[few].indices) >= _FIRST_LOOK / 2)
    suspects = filled[_apart(values[few][:, filled].toarray().T)].tolist()
    return [NumberColumn(inputs.name(index), values[:, [index]].toarray().ravel()) for index in suspects]


def _apart(sample: Floats) -> list[int]:
    """The rows of the sample in which the labels' middle halves do not overlap, gaps being at either end."""
    apart = np.zeros(len(sample), dtype=bool)
    for filled in _with_gaps_at_each_end(sample):
        ordered = np.sort(filled.reshape(-1, 2, _FIRST_LOOK))
        low, high = ordered[..., _FIRST_LOOK // 4], ordered[..., -_FIRST_LOOK // 4]
        apart |= (low > high[:, ::-1]).any(axis=1)
    suspects: list[int] = np.flatnonzero(apart)[:_MOST_SUSPECTS].tolist()
    return suspects


def _with_gaps_at_each_end(values: Floats) -> list[Floats]:
    gaps = np.isnan(values)
    return [np.where(gaps, end, values) for end in (-np.inf, np.inf)] if gaps.any() else [values]


def _by_label(bins: Ints, training: TrainingSet) -> tuple[Floats, Floats]:
    """The weight of the negatives and of the positives in each bin."""
    totals = np.bincount(2 * bins.astype(np.intp) + training.y, training.weight, 2 * int(bins.max()) + 2)
    return totals[::2].astype(float), totals[1::2].astype(float)


def _few_wrong(wrong: tuple[Floats, Floats], negatives: float, positives: float) -> bool:
    within = (wrong[0] <= _MOST_WRONG_OF_A_LABEL * negatives) & (
        wrong[1] <= _MOST_WRONG_OF_A_LABEL * positives
    )
    return bool(np.any(within & (wrong[0] + wrong[1] <= _MOST_WRONG * (negatives + positives))))


def _one_cut_predicts(column: NumberColumn, training: TrainingSet) -> bool:
    for values in _with_gaps_at_each_end(column.values):
        negative, positive = map(np.cumsum, _by_label(np.unique(values, return_inverse=True)[1], training))
        for wrong in (negative[-1] - negative, positive), (negative, positive[-1] - positive):
            if _few_wrong(wrong, negative[-1], positive[-1]):
                return True
    return False


def _levels_predict(column: CategoryColumn, training: TrainingSet, few: Ints) -> bool:
    sampled = (
        np.bincount(codes, minlength=len(column.levels) + 1) for codes in np.split(column.codes[few], 2)
    )
    if np.minimum(*sampled).sum() > 0.15 * len(few):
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
    return 2 * judged[0] > totals[0] and 2 * judged[1] > totals[1] and _few_wrong(wrong, *judged)


def identifiers(training: TrainingSet) -> list[str]:
    """The numbers that are whole and all distinct, or Unix times that nearly are."""
    inputs = training.inputs
    if len(training) < _FEWEST_IDS or training.has_counts:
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
    values.sort()
    distinct = 1 + np.count_nonzero(values[1:] != values[:-1])
    units = (1, 1e3, 1e6, 1e9)
    if any(_UNIX_SECONDS[0] < values[0] / unit and values[-1] / unit < _UNIX_SECONDS[1] for unit in units):
        return bool(distinct >= len(values) / 2)
    return bool(distinct == len(values)) and not LIKE_MEASURE.search(name)
