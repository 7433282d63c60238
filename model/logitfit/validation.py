"""Held-out scores. Each fold learns its own fills, scales, penalty and threshold."""

from dataclasses import dataclass, replace

import numpy as np

from logitfit.data import Floats
from logitfit.errors import FitError, InputError
from logitfit.evaluation.folds import splits
from logitfit.evaluation.metrics import measure
from logitfit.evaluation.records import Confusion, Metrics
from logitfit.evaluation.threshold import choose_threshold
from logitfit.feasibility import as_ridge
from logitfit.features.columns import TrainingSet
from logitfit.features.learn import learn_schema
from logitfit.fitting import fit
from logitfit.model import Equation, Estimator
from logitfit.options import Spec, Validation
from logitfit.progress import Reporter
from logitfit.scoring.margins import Effects, probabilities, recode


@dataclass(frozen=True)
class HeldOut:
    metrics: Metrics
    threshold: float
    """The best one for all the held-out scores together."""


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
    scores, flagged = np.full(len(training), np.nan), np.zeros(len(training), dtype=bool)
    for index, (fitted, held_out) in enumerate(folds):
        part, here = training.take(fitted), report.part(index / len(folds), (index + 1) / len(folds))
        try:
            equation = fit(part, spec, learn_schema(part, spec, in_fold=True), here, in_fold=True).equation
        except (FitError, InputError) as error:
            raise FitError(f"In validation fold {index + 1}: {error}") from error
        threshold = spec.threshold
        if not isinstance(threshold, int | float):
            fitted_scores = probabilities(equation, scores_of(equation, part))
            threshold = choose_threshold(threshold, part.y, fitted_scores, part.weight)
        scores[held_out] = scores_of(equation, training.take(held_out))
        flagged[held_out] = probabilities(equation, scores[held_out]) > threshold
    scored = ~np.isnan(scores)
    y, scores, weight = (
        training.y[scored],
        scores[scored],
        None if training.weight is None else training.weight[scored],
    )
    counts = np.bincount(2 * y + flagged[scored], weight, 4).astype(float).tolist()
    confusion = Confusion(
        true_negative=counts[0], false_positive=counts[1], false_negative=counts[2], true_positive=counts[3]
    )
    metrics = measure(y, scores, weight, 0.5, linear=equation.estimator == "ols")
    return HeldOut(
        replace(metrics, confusion=confusion, accuracy=(counts[0] + counts[3]) / sum(counts)),
        choose_threshold(spec.threshold, y, probabilities(equation, scores), weight),
    )
