"""A model, for reading in a terminal."""

from typing import Any

from logitd.cli import terminal
from logitd.cli.connection import Connection, path_of

_MOST_TERMS = 100
_METRICS = {"auc": "AUC", "log_loss": "Log loss", "accuracy": "Accuracy", "brier": "Brier score"}
_ESTIMATES = {
    "estimate": "Estimate",
    "std_error": "Std. error",
    "z": "z",
    "p_value": "p",
    "odds_ratio": "Odds ratio",
}


def print_model(service: Connection, ref: str, as_json: bool, all_terms: bool = False) -> None:
    model = service.json("GET", path_of("models", ref))
    if as_json:
        return terminal.print_json(model)
    outcome = "converged" if model["converged"] else "NOT converged" if model["metrics"] else "edited"
    terminal.say(
        f"{model['ref']}: the probability that {model['target'] or 'y'} is {model['positive']}", "bold"
    )
    terminal.say(
        f"Estimator {model['estimator']}, {model['data']['rows_used']:,} rows, "
        f"{outcome} after {model['iterations']:,} iterations on {model['device']}"
    )
    _print_estimates(service, model, all_terms)
    if model["metrics"]:
        parts = {"In-sample": model["metrics"]["train"], "Held-out": model["metrics"]["validation"]}
        rows = [[title, *(metrics[name] for name in _METRICS)] for title, metrics in parts.items() if metrics]
        terminal.print_table(["", *_METRICS.values()], rows)
    return terminal.warn(model["warnings"])


def _print_estimates(service: Connection, model: Any, all_terms: bool) -> None:
    path = path_of("models", model["ref"], "coefficients")
    if all_terms:
        items = list(service.items(path))
    else:
        items = service.json("GET", path, params={"limit": _MOST_TERMS + 1})["items"]
    names = [name for name in _ESTIMATES if any(item[name] is not None for item in items)]
    rows = [[item["term"], *(item[name] for name in names)] for item in items]
    terminal.print_table(["Term", *(_ESTIMATES[name] for name in names)], rows)
    if (unlisted := len(model["terms"]) + 1 - len(items)) > 0:
        terminal.say(f"… and {unlisted:,} more terms: logitd show {model['ref']} --all")
