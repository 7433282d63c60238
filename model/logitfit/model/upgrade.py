"""Brings a model of an earlier format up to this release's."""

from dataclasses import replace

from logitfit.errors import NewerFormatError
from logitfit.families import FamilyName
from logitfit.model.records import FORMAT_VERSION, Model
from logitfit.model.small_bins import hide_small_bins
from logitfit.terms.encoding import plain_terms


def require_known_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise NewerFormatError(f"This model, whose format_version is {version},")


def with_terms(model: Model) -> Model:
    """Format 1 had no terms and no family. Each other field that it lacks means by default what it meant."""
    if model.terms or model.formula is not None:
        return model
    family: FamilyName = "linear" if model.estimator == "ols" else "binomial"
    return replace(model, terms=plain_terms(model.schema), family=family)


def upgraded(model: Model) -> Model:
    if model.format_version == FORMAT_VERSION:
        return with_terms(model)
    return replace(hide_small_bins(with_terms(model)), format_version=FORMAT_VERSION)
