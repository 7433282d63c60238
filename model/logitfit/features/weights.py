"""What a table's weights stand for, where the caller does not say."""

from dataclasses import replace

import numpy as np

from logitfit.data import Floats, Matrix
from logitfit.features.columns import CategoryColumn, TrainingSet
from logitfit.options import WeightType

_FEWEST_RESPONDENTS = 100
_FRACTIONAL = (
    "The weights are not whole numbers, so they were taken for sampling weights, with robust standard "
    'errors. If they count rows, set weight_type to "frequency".'
)
_WHOLE = (
    "The weights are whole numbers, so standard errors take each for a count of rows. As they may be a "
    "survey's, folds and mini-batches keep each row whole. "
    'Set weight_type to "frequency" for counts, or to "sampling" for a survey.'
)


def with_weight_type(training: TrainingSet, stated: WeightType | None) -> TrainingSet:
    weight = training.weight
    if weight is None or stated == "sampling":
        return replace(training, weight_type=stated or "frequency")
    if stated == "frequency":
        return replace(training, has_counts=bool(weight.max() > 1))
    if (weight != np.rint(weight)).any():
        return replace(training, weight_type="sampling", warnings=[*training.warnings, _FRACTIONAL])
    if weight.max() == 1:
        return training
    if _is_table_of_counts(training):
        return replace(training, has_counts=True)
    return replace(training, warnings=[*training.warnings, _WHOLE])


def _is_table_of_counts(training: TrainingSet) -> bool:
    """Whether its features recur under both labels.

    So do those of a survey that asks a few questions of many people, but they recur under one label too.
    """
    patterns, y = _patterns(training), training.y
    fewer, more = sorted([patterns[y], patterns[~y]], key=len)
    if np.isin(fewer, more).mean() < 0.5:
        return False
    return len(y) < _FEWEST_RESPONDENTS or len(np.unique(fewer)) + len(np.unique(more)) >= 0.9 * len(y)


@np.errstate(over="ignore", invalid="ignore")
def _patterns(training: TrainingSet) -> Floats:
    """A random blend of each row's features, which only equal rows share."""
    inputs, random = training.inputs, np.random.default_rng(0)
    if isinstance(inputs, Matrix):
        values, blend = inputs.values, 1 + random.random((inputs.values.shape[1],))
        # Unlike BLAS, einsum rounds a row the same way wherever it stands.
        blended: Floats = (
            np.einsum("ij,j->i", values, blend) if isinstance(values, np.ndarray) else values @ blend
        )
        return blended
    patterns = np.zeros(len(training))
    for column in inputs:
        numbers = column.codes if isinstance(column, CategoryColumn) else column.values.astype(float)
        patterns += np.nan_to_num(numbers * random.uniform(1, 2), nan=random.uniform(1, 2))
    return patterns
