"""A version made ready for scoring, in the API or in a helper process."""

import asyncio
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from logitd.models.version import STORED_MODEL, Version
from logitd.services import Services
from logitfit.data import Bools
from logitfit.features.levels import level_text
from logitfit.model import Model
from logitfit.record import Label
from logitfit.scoring.quick import QuickScorer
from logitfit.scoring.scorer import Scorer

WIDE = 2000
"""Work on a model with more features than this is kept off the event loop."""


class Served:
    def __init__(self, ref: str, model: Model) -> None:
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
    def _document(self) -> bytes:
        return STORED_MODEL.dump_json(self.model)

    def __reduce__(self) -> tuple[Any, ...]:
        # A helper is sent the model, rather than its ref, so that it needs no database.
        return _rebuild, (self.ref, self._document)


@lru_cache(maxsize=4)
def _rebuild(ref: str, document: bytes) -> Served:
    return Served(ref, STORED_MODEL.validate_json(document))


def _serve(version: Version) -> Served:
    return Served(version.ref, version.model)


async def find_served(services: Services, ref: str) -> Served:
    """A request calls this once, so that all its rows are scored by one version."""
    version = services.models.cached(ref) or await services.models.get(ref)
    if len(version.model.schema.features) > WIDE:
        return await asyncio.to_thread(version.derived, _serve)
    return version.derived(_serve)
