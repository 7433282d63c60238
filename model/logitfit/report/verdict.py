"""What a reviewer must know about a fit, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass

from logitfit.base.wording import counted, listed, quoted
from logitfit.model.metrics import Metrics
from logitfit.model.records import Model
from logitfit.report.wording import number, shorten

_ESTIMATORS = {
    "smooth": "likelihood with shrunken shapes",
    "mle": "maximum likelihood",
    "weak_prior": "maximum likelihood with a weak prior on the separated terms",
    "penalized": "penalised likelihood, which gives no standard errors",
    "firth": "Firth's bias-reduced likelihood",
    "ols": "least squares: this is a linear probability model, with scores clipped to between 0 and 1",
}
_DROPPED = {"no_target": "with no target", "missing": "with gaps", "zero_weight": "of zero weight"}


@dataclass(frozen=True)
class Finding:
    headline: str
    detail: str
    needs_care: bool = True


def findings(model: Model) -> list[Finding]:
    changes = list(_changes(model)) or [
        Finding("The data went in as it was.", "Nothing was aliased, separated, filled or dropped.", False)
    ]
    if model.metrics is None:
        return [
            Finding("It was edited after its fit.", "How well it predicts is not known: evaluate it."),
            *changes,
        ]
    return [_convergence(model), _evidence(model, model.metrics.validation), *changes]


def _convergence(model: Model) -> Finding:
    steps, how = counted(model.iterations, "iteration"), f"It was fitted by {_ESTIMATORS[model.estimator]}."
    if model.converged:
        return Finding("The fit converged.", f"{how} That took {steps}.", False)
    distance = f"{number(model.optimality, 2)} standardised units"
    return Finding(
        "The fit did not converge.", f"{how} It stopped {distance} from the optimum, after {steps}."
    )


def _evidence(model: Model, held_out: Metrics | None) -> Finding:
    plan = model.validation
    if held_out is None:
        return Finding(
            "Performance is in-sample.",
            "It is measured on the training rows, so new rows may score worse. Validation would tell.",
        )
    how = f" in {plan.folds} folds" if plan and plan.folds else ""
    if plan and plan.group:
        how += f", with each group of {quoted(plan.group)} kept whole"
    if plan and plan.order_by:
        how += f", the latest by {quoted(plan.order_by)}"
    detail = f"It is measured on {counted(held_out.rows, 'row')} kept from the fit{how}."
    return Finding("Performance is held-out.", f"{detail} The saved model uses all rows.", False)


def _changes(model: Model) -> Iterator[Finding]:
    found = model.diagnostics
    filled = [feature.name for feature in model.schema.features if feature.missing_share]
    for names, noun, what, meaning in (
        (
            found.separated,
            "term",
            "separated",
            "The data alone give no finite estimate, so the size is a judgement",
        ),
        (found.aliased, "term", "aliased", "A term that repeats earlier ones has coefficient 0"),
        (found.at_bound, "term", "held at a bound", "The bound set the estimate, not the data"),
        (filled, "feature", "filled", "Gaps have a term of their own, and a number takes its mean"),
        (found.ignored, "column", "left out", "Dates and identifiers are used only when named in features"),
    ):
        if names:
            yield Finding(f"{_were(len(names), noun)} {what}.", f"{meaning}: {listed(names)}.")
    if dropped := {reason: rows for reason, rows in model.data.rows_dropped.items() if rows}:
        reasons = ", ".join([f"{rows:,} {_DROPPED.get(reason, reason)}" for reason, rows in dropped.items()])
        yield Finding(
            f"{_were(sum(dropped.values()), 'row')} dropped.", f"Of {model.data.rows:,}: {shorten(reasons)}."
        )
    if outside := found.rows_outside_unit_interval:
        yield Finding(f"{_were(outside, 'training score')} clipped.", "They fell below 0 or above 1.")


def _were(amount: int, noun: str) -> str:
    return f"{counted(amount, noun)} {'was' if amount == 1 else 'were'}"
