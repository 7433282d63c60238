"""Scores one request's rows, wherever they come from, and writes its reply."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from logitd.http.replies import Outcome, Workspace
from logitd.predictions.json_reply import write_json
from logitd.predictions.request import Body
from logitd.predictions.served import Served
from logitd.predictions.table_reply import TABLE_TYPES, write_table
from logitfit.base.memory import reserve
from logitfit.data import Rows
from logitfit.errors import InputError
from logitfit.files.formats import read_batches
from logitfit.files.options import ReadOptions
from logitfit.scoring.scorer import ScoreOptions

MODEL_HEADER = "Logitd-Model"
# Writing a contribution takes about as long as scoring this many cells.
_COST_OF_EXPLAINING = 10
_BYTES_A_KEY, _BYTES_A_COLUMN = 350, 2500


@dataclass(frozen=True)
class Predict:
    served: Served
    options: ScoreOptions
    media_type: str
    body: Body
    file: ReadOptions | None = None
    """How to read the body, if it is a file rather than JSON."""
    dataset: Path | None = None

    def __call__(self, workspace: Workspace) -> Outcome:
        served, options = self.served, self.options
        outcome = Outcome(self.media_type, reply_headers(served))
        rows = (workspace.spend(batch, self._cells_per_row(batch)) for batch in self._batches())
        if options.explain:
            each = _BYTES_A_COLUMN if self.media_type in TABLE_TYPES else _BYTES_A_KEY
            reserve(each * served.width, f"Explaining {served.width:,} features")
        scores = served.score(rows, options, outcome)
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


def reply_headers(served: Served) -> dict[str, str]:
    return {MODEL_HEADER: served.ref, "Vary": "Accept"}
