"""Tells whether an export was edited, and takes from it what then no longer holds."""

from dataclasses import dataclass, replace

import numpy as np
import xxhash

from logitfit.base.record import Record
from logitfit.model.records import Diagnostics, Model, Statistics
from logitfit.values.levels import value_text


@dataclass(frozen=True, kw_only=True)
class Seal(Record):
    """What a model was when it was exported. It shows an edit, and is no proof against forgery."""

    equation: str
    threshold: float


def seal_of(model: Model) -> Seal:
    """Of values and not of their text, so that a tool which only rewrites the JSON breaks nothing."""
    schema = model.schema
    labels = [value_text(model.positive), value_text(model.negative)]
    digest = xxhash.xxh3_128(
        "\0".join([model.estimator, *labels, schema.offset or "", *model.encoding.names]).encode()
    )
    digest.update(
        (np.concatenate([[model.alpha], model.beta, model.encoding.means]) + 0.0).astype("<f8").tobytes()
    )
    bases = [getattr(term, "bases", None) or getattr(term, "idf", None) for term in model.terms]
    digest.update("".join(map(repr, filter(None, [model.scorecard, *bases]))).encode())
    return Seal(equation=digest.hexdigest(), threshold=model.threshold)


def as_edited(model: Model, seal: Seal | None) -> Model:
    """The model as it stands, if it matches its seal."""
    found = seal_of(model)
    if found == seal:
        return model
    if seal and found.equation == seal.equation:
        warning = "The threshold was edited after the fit, so the metrics were dropped: evaluate the model."
        return replace(model, metrics=None, warnings=[*model.warnings, warning])
    kinds = {feature.name: feature for feature in model.schema.features}
    # How the features were spread in training still holds, and serves drift.
    features = [
        replace(bins, fitted=[None] * len(bins.shares), importance=0.0)
        for bins in model.profile.features
        if bins.name in kinds and set(bins.levels or ()) <= set(getattr(kinds[bins.name], "levels", ()))
    ]
    return replace(
        model,
        covariance=None,
        metrics=None,
        statistics=Statistics(),
        path=None,
        bins=None,
        history=[],
        converged=False,
        profile=replace(model.profile, score=None, features=features),
        diagnostics=Diagnostics(ignored=model.diagnostics.ignored),
        warnings=[
            "The equation was edited after the fit, so its metrics, standard errors and tests were dropped: "
            "evaluate the model."
        ],
    )
