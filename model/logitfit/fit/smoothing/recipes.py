"""`auto` and `scorecard` fit every main effect first, and choose their terms by that fit."""

from dataclasses import replace

import numpy as np

from logitfit.data import Floats, Ints
from logitfit.fit.estimators.estimate import Estimate
from logitfit.fit.estimators.smooth import Earlier, fit_smooth
from logitfit.fit.footprint import reserve_fit
from logitfit.fit.setup import Setup, set_up
from logitfit.fit.smoothing.priors import OWN
from logitfit.fit.smoothing.screening import MOST_COLUMNS, Screen
from logitfit.fit.smoothing.strengths import Key
from logitfit.formula.variables import Variable
from logitfit.inputs.selection import pick_columns, recode
from logitfit.solvers.solution import Trace
from logitfit.terms.encoding import Encoding
from logitfit.terms.learning import Learner

_ROWS_SCREENED = 100_000
# What a scorecard's feature must add to the log likelihood, and to its mean.
_LEAST_GAIN, _LEAST_MEAN_GAIN = 1.0, 1e-4


def fit_recipe(setup: Setup, trace: Trace) -> tuple[Setup, Estimate]:
    assert setup.training.formula
    report, trace.report = trace.report, trace.report.part(0, 0.4)
    first, training, spec = fit_smooth(setup, trace, rough=True), setup.training, setup.spec
    alpha, beta = setup.in_callers_units(first.theta)
    choose = _with_pairs if training.formula and training.formula.recipe == "auto" else _without_weak_features
    encoding, starts = choose(_Residuals(setup, first.theta, beta))
    by_name, checkpoint = dict(zip(setup.encoding.names, beta.tolist(), strict=True)), setup.design.checkpoint
    start = np.array([by_name.get(name, 0.0) for name in encoding.names])
    alpha += float(beta @ setup.encoding.means - start @ encoding.means)
    if encoding is not setup.encoding:
        reserve_fit(training, spec, encoding)
        setup = set_up(training, spec, encoding, checkpoint)
    trace.report = report.part(0.4, 1)
    return setup, fit_smooth(
        setup, trace, Earlier(setup.standardised(alpha, start), first.strengths | starts)
    )


class _Residuals:
    """Of a fit of main effects, on a sample of the rows if they are many."""

    def __init__(self, setup: Setup, theta: Floats, beta: Floats) -> None:
        objective, encoding, count = setup.objective, setup.encoding, setup.design.rows
        self.setup, self.rows = setup, _sample(count)
        margins, weight = (
            objective.by_row(lambda part: part.margins(theta))[self.rows],
            objective.weight[self.rows],
        )
        self.residuals = (
            -setup.total_weight * weight * objective.family.slope(margins, objective.y[self.rows])
        )
        self.weights = setup.total_weight * weight * objective.family.curvature(margins)
        inputs = recode(encoding.schema, setup.training.inputs)
        self.gains: dict[str, float] = {}
        """About what each feature adds to the log likelihood of all rows."""
        for term, (_, places, features, span) in encoding.products:
            effect = term.lower(features, beta[span], encoding.means[span])
            [column] = pick_columns(encoding.schema, inputs, places)
            values = effect.at([effect.axes[0].locate(column.take(self.rows))])
            values -= np.average(values, weights=self.weights)
            self.gains[column.name] = float(self.weights @ values**2) / 2 * count / len(values)


def _sample(rows: int) -> Ints | slice:
    if rows <= _ROWS_SCREENED:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(rows, _ROWS_SCREENED, replace=False))


def _with_pairs(fit: _Residuals) -> tuple[Encoding, dict[Key, float]]:
    setup, schema = fit.setup, fit.setup.encoding.schema
    # A pair, or a value of its own, could turn a monotone effect.
    usable = sorted(fit.gains.keys() - setup.spec.monotone.keys(), key=lambda name: (-fit.gains[name], name))
    learner = Learner(setup.training, setup.spec, schema)
    screen = Screen(learner, fit.rows, fit.residuals, fit.weights)
    found = screen.candidates(
        [Variable(name, shape="s") for name in usable[:MOST_COLUMNS]], len(setup.encoding)
    )
    if not found:
        return setup.encoding, {}
    encoding = Encoding(schema, setup.encoding.terms + learner.with_means([term for term, _ in found]))
    added = zip(encoding.placed[-len(found) :], found, strict=True)
    return encoding, {(placed.term.label(placed.features), OWN): 1 / each.variance for placed, each in added}


def _without_weak_features(fit: _Residuals) -> tuple[Encoding, dict[Key, float]]:
    encoding, least = fit.setup.encoding, max(_LEAST_GAIN, _LEAST_MEAN_GAIN * fit.setup.total_weight)
    kept = {name for name, gain in fit.gains.items() if gain >= min(least, max(fit.gains.values()))}
    schema = encoding.schema
    schema = replace(
        schema,
        features=[feature for feature in schema.features if feature.name in kept],
        other_columns=schema.other_columns + [each.name for each in schema.features if each.name not in kept],
    )
    return Encoding(schema, [term for term in encoding.terms if kept.issuperset(term.inputs or ())]), {}
