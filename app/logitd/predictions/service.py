"""Scores one request's rows, wherever they come from, and writes its reply."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from logitd.http.replies import Outcome, Workspace
from logitd.models.version import Version
from logitd.predictions.json_reply import write_json
from logitd.predictions.request import Body
from logitd.predictions.served import Served, loaded
from logitd.predictions.table_reply import TABLE_TYPES, write_table
from logitfit.base.memory import reserve
from logitfit.data import Rows
from logitfit.errors import InputError
from logitfit.files.formats import read_batches
from logitfit.files.options import ReadOptions
from logitfit.scoring.scorer import ScoreOptions, Scores

MODEL_HEADER, WARNINGS_HEADER = "Logitd-Model", "Logitd-Warnings"
_HEADER_BYTES = 3000
# Writing a contribution takes about as long as scoring this many cells.
_COST_OF_EXPLAINING = 10
_BYTES_A_KEY, _BYTES_A_COLUMN = 350, 2500


@dataclass(frozen=True)
class Predict:
    model: Served | Version
    options: ScoreOptions
    media_type: str
    body: Body
    file: ReadOptions | None = None
    """How to read the body, if it is a file rather than JSON."""
    dataset: Path | None = None

    @property
    def served(self) -> Served:
        return loaded(self.model)

    def __call__(self, workspace: Workspace) -> Outcome:
        served, options = self.served, self.options
        outcome = Outcome(self.media_type, reply_headers(served))
        rows = (workspace.spend(batch, self._cells_per_row(batch)) for batch in self._batches())
        if options.explain:
            each = _BYTES_A_COLUMN if self.media_type in TABLE_TYPES else _BYTES_A_KEY
            reserve(each * served.width, f"Explaining {served.width:,} features")
        scorer = served.interval_scorer if options.interval else served.scorer
        scores = self._tallied(scorer.score(rows, options), outcome)
        if self.media_type in TABLE_TYPES:
            write_table(scores, served, options, workspace.output, self.media_type)
        else:
            write_json(scores, served, options, workspace.output, workspace.scratch)
        return outcome

    def _cells_per_row(self, rows: Rows) -> int:
        costly = self.options.explain or self.options.reasons or self.options.interval
        return self.served.scorer.cells_per_row(rows, self.options) * (_COST_OF_EXPLAINING if costly else 1)

    def _batches(self) -> Iterable[Rows]:
        if self.file is not None:
            columns = [*self.served.input_names, *self.options.keep]
            return read_batches(self.body.content, self.file, self.body.limits, columns)
        examples = self.body.examples(self.dataset)
        if examples.y is not None or examples.sample_weight is not None:
            raise InputError("/predict takes no y or sample_weight: drop it, or use /models/{ref}/evaluate.")
        return [examples.rows]

    def _tallied(self, batches: Iterable[Scores], outcome: Outcome) -> Iterator[Scores]:
        for scores in batches:
            unscored = 0 if scores.unscored is None else int(scores.unscored.sum())
            outcome.rows_scored += len(scores.probabilities) - unscored
            outcome.headers |= warnings_header(scores.warnings)
            yield scores


def reply_headers(served: Served) -> dict[str, str]:
    return {MODEL_HEADER: served.ref, "Vary": "Accept"}


def warnings_header(warnings: list[str]) -> dict[str, str]:
    """As many as fit in a header, as a JSON list in ASCII."""
    if not warnings:
        return {}
    texts = (json.dumps(warnings[:count]) for count in range(len(warnings), 0, -1))
    fitting = (text for text in texts if len(text) <= _HEADER_BYTES)
    return {WARNINGS_HEADER: next(fitting, json.dumps([warnings[0][:240]]))}
