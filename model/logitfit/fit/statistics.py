"""The statistics of a whole fit, defined as R defines them."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.optimize import brentq
from scipy.special import chdtrc, entr, expit

from logitfit.data import Floats
from logitfit.fit.covariance import Uncertainty, weights_are_counts
from logitfit.fit.estimators.estimate import Estimate
from logitfit.fit.setup import Setup
from logitfit.model.records import ChiSquareTest, Statistics


def statistics(setup: Setup, estimate: Estimate, found: Uncertainty | None, log_loss: float) -> Statistics:
    """`log_loss` is the weighted mean over the training rows, with no class weights."""
    result = _likelihood(setup, estimate, log_loss) if setup.objective.family.is_logistic else Statistics()
    if found is None:
        return result
    inflation = {} if setup.encoding.shrunken else _inflation(setup, estimate, found)
    return replace(result, wald=_wald_tests(setup, estimate.theta, found), vif=inflation)


def _chi_square(statistic: float, df: int) -> ChiSquareTest:
    statistic = max(statistic, 0.0)
    return ChiSquareTest(statistic=statistic, df=df, p_value=float(chdtrc(df, statistic)))


def _likelihood(setup: Setup, estimate: Estimate, log_loss: float) -> Statistics:
    rows = setup.training.sample_size
    deviance, null_deviance = 2 * rows * log_loss, 2 * rows * _null_loss(setup)
    explained = 1 - deviance / null_deviance if null_deviance else None
    result = Statistics(deviance=deviance, null_deviance=null_deviance, mcfadden_r2=explained)
    if estimate.curvature is None or not weights_are_counts(setup):
        return result
    parameters = int((estimate.curvature.basis.free & ~setup.at_bound(estimate.theta)).sum())
    slopes = parameters - setup.options.fit_intercept
    testable = estimate.estimator == "mle" and slopes and not setup.options.bounds
    return replace(
        result,
        aic=deviance + 2 * (parameters - estimate.curvature.shrinkage),
        bic=deviance + math.log(rows) * (parameters - estimate.curvature.shrinkage),
        likelihood_ratio=_chi_square(null_deviance - deviance, slopes) if testable else None,
    )


def _null_loss(setup: Setup) -> float:
    """Of the model with only the intercept and the offset, whichever of them the fit has."""
    y, weight, offset = setup.training.y, setup.training.weight, setup.training.offset
    rate = float(np.average(y, weights=weight))
    if offset is None:
        return float(entr(rate) + entr(1 - rate)) if setup.options.fit_intercept else math.log(2)
    if setup.options.fit_intercept:
        low, high, known = -float(offset.max()) - 50, -float(offset.min()) + 50, offset
        offset = known + brentq(
            lambda alpha: np.average(expit(known + alpha), weights=weight) - rate, low, high, maxiter=2000
        )
    return float(np.average(np.logaddexp(0, np.where(y, -offset, offset)), weights=weight))


def _wald_tests(setup: Setup, theta: Floats, found: Uncertainty) -> dict[str, ChiSquareTest]:
    """For each term of a formula, or with none, for each category."""
    tests, encoding = {}, setup.encoding
    spans = {feature.name: span for feature, span in encoding.categories()}
    for term, _, features, span in encoding.placed if setup.training.formula else ():
        if not term.is_shrunken:
            spans[term.label(features)] = span
    for label, span in spans.items():
        terms = (
            span.start
            + 1
            + np.flatnonzero(found.estimated[1:][span] & (found.matrix.diagonal()[1:][span] > 0))
        )
        if not len(terms):
            continue
        errors = np.sqrt(found.matrix.diagonal()[terms])
        correlation = found.matrix[np.ix_(terms, terms)] / np.outer(errors, errors)
        factor, order, rank, _ = lapack.dpstrf(correlation, tol=1e-10)
        # With fewer clusters than levels, the covariance has too low a rank for any joint test.
        if rank == len(terms):
            independent = solve_triangular(factor, (theta[terms] / errors)[order - 1], "T")
            tests[label] = _chi_square(float(independent @ independent), len(terms))
    return tests


def _inflation(setup: Setup, estimate: Estimate, found: Uncertainty) -> dict[str, float]:
    """Each slope's variance over what it would be were it uncorrelated with the other slopes."""
    assert estimate.curvature is not None
    information, transform = estimate.curvature.information, estimate.curvature.basis.transform
    if transform is not None:
        back = np.linalg.inv(transform)
        information = back.T @ information @ back
    alone = information.diagonal() - (information[0] ** 2 / information[0, 0] if found.estimated[0] else 0)
    slopes = found.estimated & (np.arange(len(alone)) > 0)
    factors = (found.inverse_information.diagonal() * alone)[slopes]
    return dict(zip(setup.names(slopes), factors.tolist(), strict=True))
