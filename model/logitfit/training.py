"""From labelled rows to a finished model."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from operator import call
from typing import Any

import jax
import numpy as np

from logitfit.base.limits import DEFAULT_LIMITS, Limits
from logitfit.base.progress import Listener, Reporter
from logitfit.base.threads import map_large
from logitfit.data import Examples
from logitfit.engine import programs, runtime
from logitfit.fit import findings
from logitfit.fit.advice import advice
from logitfit.fit.covariance import in_callers_units, uncertainty
from logitfit.fit.feasibility import check
from logitfit.fit.fingerprint import summarise
from logitfit.fit.fitting import fit
from logitfit.fit.footprint import reserve_fit
from logitfit.fit.setup import Setup
from logitfit.fit.statistics import statistics
from logitfit.fit.validation import scores_of, validate
from logitfit.inputs.learn import ranges_of
from logitfit.inputs.prepare import prepare
from logitfit.metrics.measure import measure
from logitfit.metrics.profile import profile_training
from logitfit.metrics.scorecard import scorecard_bins
from logitfit.metrics.threshold import choose_threshold
from logitfit.model.records import Model, ModelMetrics, Timings
from logitfit.options import Scorecard, Spec
from logitfit.terms.wording import formula_of


def train(
    examples: Examples,
    spec: Spec | None = None,
    progress: Listener | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Model:
    """Raises InputError for data or options that cannot be used, and FitError for a fit that fails."""
    spec, report = spec or Spec(), Reporter.to(progress)
    began, compiling_before = time.perf_counter(), programs.compile_seconds()
    report.part(0, 0, "loading")()
    training = prepare(examples, spec, limits)
    encoding = check(training, spec)
    reserve_fit(training, spec, encoding)
    loaded = time.perf_counter()

    main_share = 0.9 / (1 + (0 if spec.validation is None else spec.validation.folds or 1))
    fitted = fit(training, spec, encoding, report.part(0, main_share))
    setup, estimate, equation = fitted.setup, fitted.estimate, fitted.equation
    training, encoding = setup.training, setup.encoding
    with runtime.fitting(may_use_cards=not setup.design.layout.on_cpu):
        found = uncertainty(setup, estimate)
    held_out = spec.validation and validate(
        training, setup.spec, spec.validation, estimate.estimator, report.part(main_share, 0.9, "validating")
    )
    compiling = programs.compile_seconds() - compiling_before
    fitting = max(0.0, time.perf_counter() - loaded - compiling)

    report.part(0.9, 1, "measuring")()
    scores = scores_of(equation, training)
    chances = equation.probabilities(scores)
    threshold = (
        held_out.threshold
        if held_out
        else choose_threshold(spec.threshold, training.y, chances, training.weight)
    )
    steps: list[Callable[[], Any]] = [
        partial(summarise, training),
        partial(ranges_of, training, spec),
        partial(measure, training.y, scores, training.weight, threshold, equation.family),
    ]
    summary, ranges, metrics = map_large(call, steps, setup.design.blocks.cells)
    diagnostics = findings.diagnostics(fitted, scores)
    profile = profile_training(equation, training, chances)
    warnings = [*findings.warnings(fitted, diagnostics), *advice(fitted, metrics, profile, ranges)]
    return Model(
        schema=replace(encoding.schema, ranges=ranges),
        terms=equation.terms,
        family=equation.family,
        alpha=equation.alpha,
        beta=equation.beta,
        formula=_formula(setup),
        scorecard=spec.scorecard,
        estimator=estimate.estimator,
        positive=training.positive,
        negative=training.negative,
        threshold=float(threshold),
        unknown=spec.unknown or "error",
        covariance=in_callers_units(setup, found) if found else None,
        hyperparameters=replace(
            setup.options,
            bounds=spec.hyperparameters.bounds,
            penalty=float(estimate.penalty),
            covariance=found.kind if found else setup.options.covariance,
        ),
        validation=spec.validation,
        weight_type=training.weight_type,
        converged=estimate.converged,
        iterations=estimate.trace.iterations,
        optimality=float(np.nan_to_num(estimate.distance, nan=np.finfo(float).max)),
        history=estimate.trace.history,
        device=runtime.describe(setup.design.layout.devices),
        data=summary,
        metrics=ModelMetrics(train=metrics, validation=held_out.metrics if held_out else None),
        statistics=statistics(setup, estimate, found, metrics.log_loss),
        path=estimate.path,
        profile=profile,
        bins=scorecard_bins(equation, training, spec.scorecard or Scorecard()),
        diagnostics=diagnostics,
        warnings=warnings + (held_out.warnings if held_out else []),
        versions=_versions(),
        timings=Timings(
            load=loaded - began, compile=compiling, fit=fitting, total=time.perf_counter() - began
        ),
    )


def _formula(setup: Setup) -> str | None:
    formula, sent = setup.training.formula, setup.spec.formula
    return (
        formula_of(setup.encoding)
        if setup.encoding.shrunken and formula and (formula.recipe or not sent)
        else sent
    )


@cache
def _versions() -> dict[str, str]:
    try:
        ours = version("logitd")
    except PackageNotFoundError:
        ours = "source"
    return {"logitd": ours, "jax": jax.__version__, "numpy": np.__version__}
