"""What a table's weights, and its repeated rows, stand for."""

from dataclasses import replace

import numpy as np

from logitfit.data import Floats, Ints, Matrix
from logitfit.options import WeightType
from logitfit.values.columns import TextColumn, TrainingSet, VectorColumn

_FEWEST_RESPONDENTS = 50
_FEWEST_ORIGINALS, _MOST_COPIES = 200, 10
_FEWEST_DISAGREEMENTS, _MOST_DISAGREEMENT = 10, 0.1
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


def effective_size(training: TrainingSet, by_label: tuple[float, float] | None = None) -> float:
    """Kish's: how many independent rows of equal weight would tell as much. `by_label` is class weights."""
    own = np.ones(len(training)) if training.weight is None else training.weight
    weight = own if by_label is None else own * np.take(by_label, training.y)
    weight = weight / weight.max()
    if "originals" not in vars(training):
        vars(training)["originals"] = _originals(training)
    if (original := vars(training)["originals"]) is not None:
        totals = np.bincount(original, weight)
        # A row that has very many copies tells of its own corner alone.
        weight = totals.clip(max=np.quantile(totals, 0.99))
    elif training.has_counts:
        return float(weight.sum() ** 2 / (weight**2 / own).sum())
    return kish_size(weight)


def kish_size(weight: Floats) -> float:
    """Of independent rows."""
    weight = weight / weight.max()
    return float(weight.sum() ** 2 / (weight**2).sum())


def _originals(training: TrainingSet) -> Ints | None:
    """A number that each row shares with its copies, if equal features nearly always have equal labels."""
    distinct, pattern = np.unique(_patterns(training), return_inverse=True)
    if len(distinct) < _FEWEST_ORIGINALS:
        return None
    counts = training.weight if training.has_counts else None
    sizes, share = np.bincount(pattern, counts).clip(min=1), np.average(training.y, weights=counts)
    if np.median(sizes) > _MOST_COPIES:
        return None
    rarer = training.y == (share < 0.5)
    has_rarer, has_commoner = (np.bincount(pattern, each) > 0 for each in (rarer, ~rarer))
    by_chance = (1 - share**sizes - (1 - share) ** sizes).sum()
    # Where the risk is all in a few corners, the rest agree without being copies.
    allowed = _MOST_DISAGREEMENT * min(by_chance, (has_rarer & (sizes > 1)).sum())
    return (
        pattern if by_chance >= _FEWEST_DISAGREEMENTS and (has_rarer & has_commoner).sum() < allowed else None
    )


def _is_table_of_counts(training: TrainingSet) -> bool:
    """Whether its features recur under both labels, and more evenly than chance would have them.

    Those of a survey that asks a few questions recur too, but each as often as respondents happen to give it.
    """
    distinct, pattern = np.unique(_patterns(training), return_inverse=True)
    by_label = (
        np.bincount(pattern[members], minlength=len(distinct)) for members in (training.y, ~training.y)
    )
    fewer, more = sorted(by_label, key=np.sum)
    if 2 * fewer[more > 0].sum() < fewer.sum():
        return False
    # By chance, the variance of a count of rows equals its mean.
    dispersion = (fewer.var() + more.var()) / (fewer.mean() + more.mean())
    return bool(len(training) < _FEWEST_RESPONDENTS or dispersion < 0.5)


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
        match column:
            case TextColumn():
                numbers = column.counts @ random.random(len(column.words))
            case VectorColumn():
                numbers = np.einsum("ij,j->i", column.values, random.random(column.values.shape[1]))
            case _:
                numbers = column.arrays[0].astype(float)
        patterns += np.nan_to_num(numbers * random.uniform(1, 2), nan=random.uniform(1, 2))
    return patterns
