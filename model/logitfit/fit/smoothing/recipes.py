"""`auto` and `scorecard` fit every main effect first, and choose their terms by that fit."""

from dataclasses import replace

import numpy as np

from logitfit.base.progress import Reporter
from logitfit.data import Floats, Matrix
from logitfit.fit.estimators.estimate import Estimate
from logitfit.fit.estimators.smooth import Earlier, fit_smooth
from logitfit.fit.footprint import reserve_fit
from logitfit.fit.setup import Setup, set_up
from logitfit.fit.smoothing.priors import OWN
from logitfit.fit.smoothing.screening import MOST_COLUMNS, Screen
from logitfit.fit.smoothing.strengths import Key
from logitfit.formula.variables import Variable
from logitfit.inputs.selection import pick_columns, recode
from logitfit.options import Spec
from logitfit.terms.encoding import Encoding
from logitfit.terms.learning import Learner
from logitfit.values.columns import TrainingSet

# What a scorecard's feature must add to the log likelihood, and to its mean. Noise adds about 1.
_LEAST_GAIN, _LEAST_MEAN_GAIN = 3.0, 1e-4


def fit_recipe(
    training: TrainingSet, spec: Spec, encoding: Encoding, report: Reporter
) -> tuple[Setup, Estimate]:
    assert training.formula
    setup = set_up(
        training.take(training.sample) if training.sample else training, spec, encoding, report.again
    )
    first = fit_smooth(setup, setup.trace(report.part(0, 0.4)), rough=True)
    alpha, beta = setup.in_callers_units(first.theta)
    choose = _with_pairs if training.formula.recipe == "auto" else _without_weak_features
    chosen, starts = choose(_Residuals(training, setup, first.theta, beta))
    by_name = dict(zip(encoding.names, beta.tolist(), strict=True))
    start = np.array([by_name.get(name, 0.0) for name in chosen.names])
    alpha += float(beta @ encoding.means - start @ chosen.means)
    if chosen is not encoding or setup.training is not training:
        del setup
        reserve_fit(training, spec, chosen)
        setup = set_up(training, spec, chosen, report.again)
    earlier = Earlier(setup.standardised(alpha, start), first.strengths | starts)
    return setup, fit_smooth(setup, setup.trace(report.part(0.4, 1)), earlier)


class _Residuals:
    """Of a fit of main effects, whose rows may be a sample of `training`."""

    def __init__(self, training: TrainingSet, setup: Setup, theta: Floats, beta: Floats) -> None:
        objective, encoding = setup.objective, setup.encoding
        self.training, self.setup = training, setup
        margins, counts = (
            objective.by_row(lambda part: part.margins(theta)),
            setup.evidence * objective.weight,
        )
        self.residuals = -counts * objective.family.slope(margins, objective.y)
        self.weights = counts * objective.family.curvature(margins)
        self.inputs = recode(encoding.schema, setup.training.inputs)
        self.gains: dict[str, float] = {}
        """About what each feature adds to the log likelihood."""
        for term, (_, places, features, span) in encoding.products:
            effect = term.lower(features, beta[span], encoding.means[span])
            [column] = pick_columns(encoding.schema, self.inputs, places)
            values = effect.at([effect.axes[0].locate(column)])
            values -= np.average(values, weights=self.weights)
            self.gains[column.name] = float(self.weights @ values**2) / 2


def _with_pairs(fit: _Residuals) -> tuple[Encoding, dict[Key, float]]:
    setup, schema = fit.setup, fit.setup.encoding.schema
    # A pair, or a value of its own, could turn a monotone effect.
    usable = sorted(fit.gains.keys() - setup.spec.monotone.keys(), key=lambda name: (-fit.gains[name], name))
    learner = Learner(fit.training, setup.spec, schema)
    assert not isinstance(fit.inputs, Matrix)
    screen = Screen(learner, {column.name: column for column in fit.inputs}, fit.residuals, fit.weights)
    found = screen.candidates(
        [Variable(name, shape="s") for name in usable[:MOST_COLUMNS]], len(setup.encoding)
    )
    if not found:
        return setup.encoding, {}
    encoding = Encoding(schema, setup.encoding.terms + learner.with_means([term for term, _ in found]))
    added = zip(encoding.placed[-len(found) :], found, strict=True)
    return encoding, {(placed.term.label(placed.features), OWN): 1 / each.variance for placed, each in added}


def _without_weak_features(fit: _Residuals) -> tuple[Encoding, dict[Key, float]]:
    encoding, least = fit.setup.encoding, max(_LEAST_GAIN, _LEAST_MEAN_GAIN * fit.setup.evidence)
    kept = {name for name, gain in fit.gains.items() if gain >= min(least, max(fit.gains.values()))}
    schema = encoding.schema
    schema = replace(
        schema,
        features=[feature for feature in schema.features if feature.name in kept],
        other_columns=schema.other_columns + [each.name for each in schema.features if each.name not in kept],
    )
    return Encoding(schema, [term for term in encoding.terms if kept.issuperset(term.inputs or ())]), {}
