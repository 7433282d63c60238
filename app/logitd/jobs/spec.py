"""A job's options: read from a request, and stored with the job."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from pydantic import TypeAdapter, ValidationError

from logitd.platform.problems import FieldError, Problem
from logitfit.errors import NewerFormatError
from logitfit.options import Hyperparameters, Spec

STORED_SPEC = TypeAdapter(Spec)

_OPTIONS = {field.name for field in fields(Spec)}
_HYPERPARAMETERS = {field.name for field in fields(Hyperparameters)}
_FROM_C = (
    "Send `penalty`: 1/(C × the number of rows, or their total weight) with `standardize`: false "
    'for scikit-learn\'s fit, or "cv" to have it chosen.'
)
_L1_RATIO = {"l2": "0 (ridge, the default)", "l1": "1 (the lasso)", "elasticnet": "between 0 and 1"}


def read_spec(options: Mapping[str, Any]) -> Spec:
    """Null means the default, as generated clients expect."""
    options = _without_nulls(options, _OPTIONS)
    _refuse_scikit_learn_names(options, "")
    if misplaced := [name for name in options if name in _HYPERPARAMETERS]:
        raise _refusal(misplaced[0], "This belongs inside `hyperparameters`.")
    if isinstance(hyperparameters := options.get("hyperparameters"), dict):
        _refuse_scikit_learn_names(hyperparameters, "hyperparameters.")
        options["hyperparameters"] = _without_nulls(hyperparameters, _HYPERPARAMETERS)
    return STORED_SPEC.validate_python(options)


def stored_spec(text: bytes) -> Spec:
    """It was valid when it was stored, so only a later release can have written one that is not."""
    try:
        return STORED_SPEC.validate_json(text)
    except ValidationError as error:
        raise NewerFormatError("This job") from error


def _without_nulls(options: Mapping[str, Any], known: set[str]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None or name not in known}


def _refuse_scikit_learn_names(options: Mapping[str, Any], place: str) -> None:
    if "C" in options:
        raise _refusal(f"{place}C", f"There is no `C`. {_FROM_C}")
    if isinstance(kind := options.get("penalty"), str) and kind.lower() in _L1_RATIO:
        advice = f"`penalty` is a strength, not a kind: for {kind}, `l1_ratio` is {_L1_RATIO[kind.lower()]}."
        raise _refusal(f"{place}penalty", f"{advice} {_FROM_C}")


def _refusal(field: str, detail: str) -> Problem:
    return Problem(422, f"{field}: {detail}", [FieldError(field=field, detail=detail)])
