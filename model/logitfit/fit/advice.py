"""Says where a fit, though it may be R's, is a poor model of the data."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import chdtrc

from logitfit.base.wording import listed
from logitfit.fit.fitting import Fit
from logitfit.inputs.weights import kish_size
from logitfit.model.metrics import Distribution, Metrics, TrainingProfile
from logitfit.terms.bases.smooth import Groups
from logitfit.values.spelling import Range

_REMEDY = 'Try formula: "auto".'
_MOST_ROWS_WITH_NO_LEVEL = 0.1
_FEWEST_TERMS, _MOST_OPTIMISM = 10, 0.05
_FEWEST_ROWS, _MOST_VARIANCE_OF_A_ROW = 200, 0.25
_CHANCE_OF_A_FALSE_CURVE, _LEAST_GAIN_OF_A_CURVE = 1e-3, 0.005


def advice(
    fit: Fit, metrics: Metrics, profile: TrainingProfile, ranges: Mapping[str, Range]
) -> Iterator[str]:
    setup, estimate = fit.setup, fit.estimate
    yield from _of_shrunken_terms(fit)
    if setup.training.formula or estimate.estimator not in ("mle", "weak_prior") or not estimate.curvature:
        return
    # By Akaike's argument, each coefficient adds 1 / rows to the gap between training and new rows.
    terms, rows = int(estimate.curvature.basis.free[1:].sum()), setup.training.sample_size
    if setup.training.weight is not None and not setup.training.has_counts:
        rows = kish_size(setup.training.weight)
    if terms >= _FEWEST_TERMS and terms / rows > _MOST_OPTIMISM * metrics.log_loss:
        yield (
            f"With {terms:,} terms for these rows the model is overfitted: expect a log loss of "
            f"{metrics.log_loss + terms / rows:.3f} or more on new rows, not {metrics.log_loss:.3f}. "
            + _REMEDY
        )
    if extreme := list(_with_extreme_rows(fit, ranges)):
        yield f"A few extreme values of {listed(extreme)} can decide the slope. {_REMEDY}"
    numbers = [bins for bins in profile.features if bins.edges] if not setup.options.class_weight else []
    sampled, chance = (
        rows * profile.rows / len(setup.training),
        _CHANCE_OF_A_FALSE_CURVE / max(1, len(numbers)),
    )
    if curved := [bins.name for bins in numbers if _is_curved(bins, sampled, chance, metrics.log_loss)]:
        yield f"The effect of {listed(curved)} is clearly not a straight line. {_REMEDY}"


def _of_shrunken_terms(fit: Fit) -> Iterator[str]:
    formula, encoding = fit.setup.training.formula, fit.setup.encoding
    if formula and formula.terms and not len(encoding):
        yield "No feature earned a term, so the model is a constant."
    thinned = [
        term.inputs[0]
        for term, _ in encoding.products
        if isinstance(term.bases[0], Groups) and sum(term.column_means) < 1 - _MOST_ROWS_WITH_NO_LEVEL
    ]
    if thinned:
        yield (
            f"The rarer levels of {listed(thinned)} share one effect, for lack of room. "
            'To give each its own, send no formula and penalty: "cv".'
        )


def _with_extreme_rows(fit: Fit, ranges: Mapping[str, Range]) -> Iterator[str]:
    setup = fit.setup
    if (rows := setup.training.sample_size) < _FEWEST_ROWS or setup.training.weight is not None:
        return
    for term, name in enumerate(setup.encoding.names, 1):
        if name in ranges and (spread := setup.spread[term]):
            reach = max(abs(end - setup.encoding.means[term - 1]) for end in ranges[name]) / spread
            if reach**2 > _MOST_VARIANCE_OF_A_ROW * rows and not setup.design.blocks.span(term):
                yield name


def _is_curved(bins: Distribution, rows: float, chance: float, log_loss: float) -> bool:
    """By Pearson's test of observed against fitted rates, in bins that expect enough of each label."""
    shares, observed, fitted = np.array([bins.shares, bins.observed, bins.fitted], float)[:, :-1]
    variances = fitted * (1 - fitted)
    if (usable := rows * shares * variances >= 2).sum() < 3:
        return False
    gain = float((shares * (observed - fitted) ** 2)[usable] @ (1 / variances[usable])) / 2
    return gain > _LEAST_GAIN_OF_A_CURVE * log_loss and bool(
        chdtrc(usable.sum() - 1, 2 * rows * gain) < chance
    )
