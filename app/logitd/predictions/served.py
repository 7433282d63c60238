"""A version made ready for scoring, in the API or in a helper process. All scoring goes through it."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from logitd.http.replies import Outcome
from logitd.registry.document import Document
from logitd.registry.version import Version, model_of
from logitd.services import Services
from logitfit.base.record import Label
from logitfit.data import Bools, Floats, Rows
from logitfit.model.records import Model
from logitfit.scoring.quick import QuickScorer
from logitfit.scoring.scorer import ScoreOptions, Scorer, Scores
from logitfit.values.levels import level_text

WIDE = 2000
"""Work on a model with more features than this is kept off the event loop."""
_PRODUCT_WORK = 10
WARNINGS_HEADER = "Logitd-Warnings"
_HEADER_BYTES = 3000


class Plain(NamedTuple):
    """Rows that may need no reading: lists as JSON gives them, an array of numbers, or an Arrow batch."""

    rows: Any
    margins: Callable[[QuickScorer, Any], Floats | None]
    """The method that takes rows of this form."""


class Served:
    def __init__(self, ref: str, document: Document, model: Model | None = None) -> None:
        """With no `model`, it is loaded where it is first needed."""
        self.ref, self._document = ref, document
        if model is not None:
            self.model = model

    def score(
        self, rows: Iterable[Rows] | Plain, options: ScoreOptions, outcome: Outcome
    ) -> Iterator[Scores]:
        """Every protocol's way to a score. Plain rows give nothing if they must be read after all."""
        if isinstance(rows, Plain):
            batches = self._score_plain(rows, options)
        else:
            batches = (self._interval_scorer if options.interval else self.scorer).score(rows, options)
        for scores in batches:
            unscored = 0 if scores.unscored is None else int(scores.unscored.sum())
            outcome.rows_scored += len(scores.probabilities) - unscored
            if scores.warnings:
                outcome.headers[WARNINGS_HEADER] = _as_header(scores.warnings)
            yield scores

    def _score_plain(self, plain: Plain, options: ScoreOptions) -> Iterable[Scores]:
        margins = plain.margins(self.quick, plain.rows) if self.quick else None
        return () if margins is None else (self.scorer.scores_of(margins, options),)

    @cached_property
    def model(self) -> Model:
        return self._document.model()

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.model)

    @cached_property
    def quick(self) -> QuickScorer | None:
        return QuickScorer(self.scorer.effects) if self.work <= WIDE else None

    @property
    def width(self) -> int:
        return len(self.model.schema.features)

    @property
    def work(self) -> int:
        """Of scoring a row, in plain features."""
        return self.width + _PRODUCT_WORK * len(self.model.encoding.products)

    @cached_property
    def _labels(self) -> Any:
        return np.array([self.model.negative, self.model.positive], dtype=object)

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
        """The features, and then any offset that is not one of them."""
        offset = self.model.schema.offset
        return (
            self.scorer.names
            if offset is None or offset in self.scorer.names
            else [*self.scorer.names, offset]
        )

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
    def _interval_scorer(self) -> Scorer:
        if self.model.covariance is None or self._document.is_small:
            return self.scorer
        return Scorer(replace(self.model, covariance=self._document.covariance()))

    def __reduce__(self) -> tuple[Any, ...]:
        # A helper is sent the model, rather than its ref, so that it needs no database.
        return _rebuild, (self.ref, self._document)


def _as_header(warnings: list[str]) -> str:
    """As many as fit, as a JSON list in ASCII."""
    texts = (json.dumps(warnings[:count]) for count in range(len(warnings), 0, -1))
    return next((text for text in texts if len(text) <= _HEADER_BYTES), json.dumps([warnings[0][:240]]))


@lru_cache(maxsize=4)
def _rebuild(ref: str, document: Document) -> Served:
    return Served(ref, document)


def _serve(version: Version) -> Served:
    served = Served(version.ref, version.document, version.derived(model_of))
    _ = served.scorer, served.quick  # Built here, which for a large model is off the event loop.
    return served


async def find_served(services: Services, ref: str) -> Served:
    """A request calls this once, so that all its rows are scored by one version."""
    version = services.models.cached(ref) or await services.models.get(ref)
    return version.derived(_serve) if version.has(_serve) else await served_of(services, version)


async def served_of(services: Services, version: Version) -> Served:
    return await services.models.derived(version, _serve)
