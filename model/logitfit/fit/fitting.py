"""One fit: from a training set to its coefficients."""

import logging
from dataclasses import dataclass, replace

from logitfit.base.progress import Reporter
from logitfit.engine import runtime
from logitfit.errors import DeviceError
from logitfit.fit.estimators.estimate import Estimate
from logitfit.fit.estimators.firth import fit_firth
from logitfit.fit.estimators.gradient_descent import fit_gradient_descent
from logitfit.fit.estimators.likelihood import fit_likelihood
from logitfit.fit.estimators.linear import fit_linear
from logitfit.fit.estimators.penalized import fit_penalized
from logitfit.fit.estimators.smooth import fit_smooth
from logitfit.fit.fallback import fallback
from logitfit.fit.feasibility import check, is_wide
from logitfit.fit.footprint import reserve_fit
from logitfit.fit.setup import Setup, family_of, set_up
from logitfit.fit.smoothing.recipes import fit_recipe
from logitfit.model.records import Equation
from logitfit.options import Spec
from logitfit.solvers.solution import Trace
from logitfit.terms.encoding import Encoding
from logitfit.values.columns import TrainingSet


@dataclass(frozen=True)
class Fit:
    setup: Setup
    estimate: Estimate
    equation: Equation


def fit(
    training: TrainingSet,
    spec: Spec,
    encoding: Encoding,
    report: Reporter | None = None,
    in_fold: bool = False,
) -> Fit:
    """`encoding` is the one learnt from this training set. `logitfit.training.train` adds all the rest."""
    report = report or Reporter()
    found = None
    try:
        with runtime.fitting(may_use_cards=spec.device != "cpu"):
            found = _estimate(training, spec, encoding, report, in_fold)
    except DeviceError as error:
        if spec.device != "auto" or not runtime.cards():
            raise
        logging.getLogger(__name__).warning("Fitting on the CPU instead. %s", str(error))
    if found is None:  # Only now has the error let go of the failed fit's memory.
        return fit(training, replace(spec, device="cpu"), encoding, report, in_fold)
    setup, estimate = found
    if not in_fold and (request := fallback(setup, estimate)):
        del setup, estimate, found
        reserve_fit(*request, encoding := check(*request))
        return fit(*request, encoding, report)
    encoding = setup.encoding
    alpha, beta = setup.in_callers_units(estimate.theta)
    equation = Equation(
        schema=encoding.schema,
        terms=encoding.terms,
        family=family_of(setup.options),
        alpha=alpha,
        beta=beta.tolist(),
        positive=training.positive,
        negative=training.negative,
    )
    vars(equation)["encoding"] = encoding
    return Fit(setup, estimate, equation)


def _estimate(
    training: TrainingSet, spec: Spec, encoding: Encoding, report: Reporter, in_fold: bool
) -> tuple[Setup, Estimate]:
    """A recipe's set-up has the terms that it chose."""
    if encoding.shrunken and training.formula and training.formula.recipe:
        return fit_recipe(training, spec, encoding, report)
    setup = set_up(training, spec, encoding, report.again)
    return setup, _of_given_terms(setup, setup.trace(report), in_fold)


def _of_given_terms(setup: Setup, trace: Trace, in_fold: bool) -> Estimate:
    options = setup.options
    if setup.encoding.shrunken:
        return fit_smooth(setup, trace)
    if options.uses_gd:
        return fit_gradient_descent(setup, trace)
    if options.estimator == "ols":
        return fit_linear(setup, trace)
    if options.estimator == "firth":
        return fit_firth(setup, trace)
    may_turn = options.estimator == "auto" and not in_fold
    too_wide = may_turn and is_wide(setup.training, setup.design.size - 1)
    return fit_penalized(setup, trace) if options.penalized or too_wide else fit_likelihood(setup, trace)
