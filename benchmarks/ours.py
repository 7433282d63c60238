"""Our bare fit: all that the peers' `fit` does, checks of the input included, and no metrics."""

from benchmarks.problems import Problem
from logitfit.fit.covariance import in_callers_units, uncertainty
from logitfit.fit.feasibility import check
from logitfit.fit.fitting import Fit, fit
from logitfit.inputs.prepare import prepare
from logitfit.options import Spec


def bare_fit(problem: Problem, spec: Spec | None = None) -> Fit:
    spec = spec or problem.spec
    training = prepare(problem.examples, spec)
    fitted = fit(training, spec, check(training, spec))
    if found := uncertainty(fitted.setup, fitted.estimate):
        in_callers_units(fitted.setup, found)
    return fitted
