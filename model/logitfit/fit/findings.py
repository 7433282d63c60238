"""Tells the caller what a fit found in the data, and each choice that it made for them."""

import numpy as np

from logitfit.base.wording import listed
from logitfit.data import Bools, Floats
from logitfit.fit.covariance import kind_of
from logitfit.fit.fitting import Fit
from logitfit.fit.identifiers import identifiers
from logitfit.fit.leaks import near_perfect_predictors
from logitfit.inputs.schema import CategoryFeature
from logitfit.model.records import Diagnostics


def diagnostics(fit: Fit, scores: Floats) -> Diagnostics:
    setup, estimate = fit.setup, fit.estimate

    def names(chosen: Bools | None) -> list[str]:
        return [] if chosen is None else setup.names(chosen)

    at_bound = setup.at_bound(estimate.theta)
    for placed in setup.encoding.shrunken:  # A monotone shape is often flat somewhere.
        at_bound[1:][placed.span] = False
    outside = None if fit.equation.is_logistic else np.count_nonzero((scores < 0) | (scores > 1))
    return Diagnostics(
        aliased=names(estimate.aliased),
        separated=names(estimate.separated),
        ignored=list(setup.training.ignored),
        at_bound=names(at_bound if estimate.aliased is None else at_bound & ~estimate.aliased),
        rows_outside_unit_interval=None if outside is None else int(outside),
    )


def warnings(fit: Fit, found: Diagnostics) -> list[str]:
    setup, options = fit.setup, fit.setup.options
    gappy = [feature for feature in setup.encoding.schema.features if feature.missing_share]
    shaped = {name for term, _ in setup.encoding.products if term.is_shrunken for name in term.inputs}
    filled = [
        each.name for each in gappy if not isinstance(each, CategoryFeature) and each.name not in shaped
    ]
    levelled = [feature.name for feature in gappy if isinstance(feature, CategoryFeature)]
    leaks, ids = near_perfect_predictors(setup.training), identifiers(setup.training)
    remedy = "A weak prior keeps those terms finite."
    if options.uses_gd or fit.estimate.estimator == "firth":
        remedy = "Gradient descent keeps growing them." if options.uses_gd else "Firth's estimate is finite."
    elif fit.estimate.curvature and options.covariance != "none" and kind_of(setup) != "model":
        remedy += " Their robust standard errors are too small, so do not trust their tests."
    zero = "their beta is as near 0 as its bounds allow" if options.bounds else "their beta is 0"
    candidates = [
        (filled, f"Gaps in {listed(filled)} were filled with the mean, and marked by a (missing) term."),
        (levelled, f"Gaps in {listed(levelled)} were made a level of their own, (missing)."),
        (
            leaks,
            f"The target is predicted perfectly, or nearly, by {listed(leaks)} alone: look for a leak.",
        ),
        (
            ids,
            f"Rows have whole numbers of their own in {listed(ids)}, as in an identifier or a timestamp. "
            "Those often leak the target: exclude the column, unless it is a measurement.",
        ),
        (
            found.aliased,
            f"These terms are constant or repeat earlier ones, so {zero}: {listed(found.aliased)}.",
        ),
        (
            found.separated,
            f"The labels are separated, so {listed(found.separated)} would have no finite estimate. {remedy}",
        ),
        (
            found.at_bound,
            f"These terms are at a bound, so they have no standard error: {listed(found.at_bound)}.",
        ),
        (
            fit.estimate.estimator == "penalized" and not (options.penalized or setup.encoding.texts),
            f"{len(fit.equation.beta)} terms are too many to fit without a penalty, so this is a ridge.",
        ),
        (
            options.class_weight,
            "class_weight shifts the scores, so the probabilities are no longer calibrated.",
        ),
        (
            found.rows_outside_unit_interval,
            f"{found.rows_outside_unit_interval} training rows fell outside [0, 1]; scores are clipped.",
        ),
    ]
    return [
        *setup.training.warnings,
        *(text for applies, text in candidates if applies),
        *fit.estimate.warnings,
        *filter(None, [fit.estimate.shortfall]),
    ]
