"""A version made ready for scoring, in the API or in a helper process."""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from logitd.models.document import Document
from logitd.models.version import Version, model_of
from logitd.services import Services
from logitfit.base.record import Label
from logitfit.data import Bools
from logitfit.model.records import Model
from logitfit.scoring.quick import QuickScorer
from logitfit.scoring.scorer import Scorer
from logitfit.values.levels import level_text

WIDE = 2000
"""Work on a model with more features than this is kept off the event loop."""


class Served:
    def __init__(self, ref: str, document: Document, model: Model) -> None:
        self._document = document
        self.ref, self.model, self.scorer = ref, model, Scorer(model)
        self.width = len(model.schema.features)
        self.quick = QuickScorer(self.scorer.effects) if self.width <= WIDE else None
        self._labels = np.array([model.negative, model.positive], dtype=object)

    def head(self, threshold: float | None) -> dict[str, Any]:
        """What every reply says of the version that scored it."""
        return {
            "model": self.ref,
            "positive": self.model.positive,
            "threshold": self.scorer.threshold(threshold),
        }

    def labels(self, is_positive: Bools) -> list[Label]:
        labels: list[Label] = self._labels.take(is_positive).tolist()
        return labels

    @cached_property
    def input_names(self) -> list[str]:
        """The features, and then any offset."""
        offset = self.model.schema.offset
        return self.scorer.names if offset is None else [*self.scorer.names, offset]

    @cached_property
    def label_array(self) -> pa.Array:
        """The negative label and the positive, as text if they are of different kinds."""
        labels = self._labels.tolist()
        mixed = len({float if type(label) is int else type(label) for label in labels}) > 1
        return pa.array([level_text(label) for label in labels] if mixed else labels)

    @cached_property
    def name_array(self) -> pa.Array:
        return pa.array(self.scorer.names, pa.string())

    @cached_property
    def interval_scorer(self) -> Scorer:
        if self.model.covariance is None or self._document.is_small:
            return self.scorer
        return Scorer(replace(self.model, covariance=self._document.covariance()))

    def __reduce__(self) -> tuple[Any, ...]:
        # A helper is sent the model, rather than its ref, so that it needs no database.
        return _rebuild, (self.ref, self._document)


@lru_cache(maxsize=4)
def _rebuild(ref: str, document: Document) -> Served:
    return Served(ref, document, document.model())


def _serve(version: Version) -> Served:
    return Served(version.ref, version.document, version.derived(model_of))


def loaded(model: Served | Version) -> Served:
    """A `Version` is one that the API has left for its helper to load."""
    return model if isinstance(model, Served) else _rebuild(model.ref, model.document)


async def find_served(services: Services, ref: str) -> Served:
    """A request calls this once, so that all its rows are scored by one version."""
    version = services.models.cached(ref) or await services.models.get(ref)
    return version.derived(_serve) if version.has(_serve) else await served_of(services, version)


async def served_of(services: Services, version: Version) -> Served:
    return await services.models.derived(version, _serve)
