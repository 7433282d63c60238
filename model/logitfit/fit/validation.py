"""Held-out scores. Each fold learns its own fills, scales, penalty and threshold."""

from dataclasses import dataclass, replace

import numpy as np

from logitfit.base.progress import Reporter
from logitfit.base.wording import counted
from logitfit.data import Floats
from logitfit.errors import FitError, InputError, TooLargeError
from logitfit.fit.feasibility import as_ridge
from logitfit.fit.fitting import fit
from logitfit.fit.folds import splits
from logitfit.inputs.selection import recode
from logitfit.metrics.measure import measure
from logitfit.metrics.threshold import choose_threshold
from logitfit.model.metrics import Confusion, Metrics
from logitfit.model.records import Equation, Estimator
from logitfit.options import Spec, Validation
from logitfit.scoring.margins import Effects
from logitfit.terms.learning import learn_encoding
from logitfit.values.columns import TrainingSet


@dataclass(frozen=True)
class HeldOut:
    metrics: Metrics
    threshold: float
    """The best one for all the held-out scores together."""
    warnings: list[str]


def scores_of(equation: Equation, rows: TrainingSet) -> Floats:
    return Effects(equation).margins(recode(equation.schema, rows.inputs), rows.offset, len(rows))


def validate(
    training: TrainingSet, spec: Spec, validation: Validation, estimator: Estimator, report: Reporter
) -> HeldOut:
    """The folds have a penalty exactly if the saved model has, whose `estimator` this is."""
    folds = splits(training, validation, spec.hyperparameters.seed)
    if spec.hyperparameters.estimator == "mle":
        # A fold can be separated though all the rows are not.
        spec = replace(spec, hyperparameters=replace(spec.hyperparameters, estimator="auto"))
    elif estimator == "penalized" and not spec.hyperparameters.penalized:
        spec = as_ridge(spec)
    parts, scores_by_fold, flagged, shortfalls = [], [], [], []
    for index, (fitted, held_out) in enumerate(folds):
        part, here = training.take(fitted), report.part(index / len(folds), (index + 1) / len(folds))
        try:
            found = fit(part, spec, learn_encoding(part, spec, in_fold=True), here, in_fold=True)
        except TooLargeError:
            raise
        except (FitError, InputError) as error:
            raise FitError(f"In validation fold {index + 1}: {error}") from error
        equation, threshold = found.equation, spec.threshold
        if found.estimate.shortfall:
            shortfalls.append(f"In validation fold {index + 1}: {found.estimate.shortfall}")
        del found  # Or its design would stay on the device beside the next fold's.
        if not isinstance(threshold, int | float):
            fitted_scores = equation.probabilities(scores_of(equation, part))
            threshold = choose_threshold(threshold, part.y, fitted_scores, part.weight)
        del part  # And its rows beside the next fold's.
        parts.append(held_out)
        scores_by_fold.append(scores_of(equation, training.take(held_out)))
        flagged.append(equation.probabilities(scores_by_fold[-1]) > threshold)
    rows, scores = np.concatenate([each.rows for each in parts]), np.concatenate(scores_by_fold)
    weights = [each.weight for each in parts if each.weight is not None]
    y, weight = training.y[rows], np.concatenate(weights) if weights else None
    counts = np.bincount(2 * y + np.concatenate(flagged), weight, 4).astype(float).tolist()
    confusion = Confusion(
        true_negative=counts[0], false_positive=counts[1], false_negative=counts[2], true_positive=counts[3]
    )
    metrics = measure(y, scores, weight, 0.5, equation.family)
    accuracy, distinct_rows = (counts[0] + counts[3]) / sum(counts), int(np.count_nonzero(np.bincount(rows)))
    more = f" The same goes for {counted(len(shortfalls) - 1, 'more fold')}." if shortfalls[1:] else ""
    return HeldOut(
        replace(metrics, rows=distinct_rows, confusion=confusion, accuracy=accuracy),
        choose_threshold(spec.threshold, y, equation.probabilities(scores), weight),
        [first + more for first in shortfalls[:1]],
    )
