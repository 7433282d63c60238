"""A model on new rows: its metrics, where they have labels, and their drift."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logitfit.base.memory import reserve
from logitfit.base.record import Record
from logitfit.base.wording import counted, quoted
from logitfit.data import Bools, Examples, Floats, Matrix, Rows
from logitfit.errors import InputError
from logitfit.inputs.labels import read_labels
from logitfit.inputs.roles import matrix_column
from logitfit.inputs.schema import Schema
from logitfit.inputs.sources import Sources, no_such_column
from logitfit.inputs.vectors import check_length, read_weights
from logitfit.metrics.drift import Drift, DriftCounter
from logitfit.metrics.measure import measure
from logitfit.model.metrics import Metrics
from logitfit.model.records import Model
from logitfit.options import Unknown
from logitfit.scoring.scorer import ScoreOptions, Scorer, row_count
from logitfit.values.source import Source

# For each row: its score, label and weight, and then the ranking that metrics are read from.
_ROW_BYTES, _METRICS_ROW_BYTES = 10, 82


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions:
    target: str | None = None
    weight: str | None = None
    unknown: Unknown = "average"
    threshold: float | None = None


@dataclass(frozen=True, kw_only=True)
class Evaluation(Record):
    rows: int
    metrics: Metrics | None
    """Of the rows that have both a label and a score. Null if none has."""
    drift: Drift
    warnings: list[str]


def evaluate(model: Model, scorer: Scorer, examples: Examples, options: EvaluationOptions) -> Evaluation:
    rows, count = examples.rows, row_count(examples.rows)
    labels = _sent(examples.y, "y", count, options.target) or _column(
        rows, options.target, model.schema.target, model.schema
    )
    weights = _sent(examples.sample_weight, "sample_weight", count, options.weight)
    weights = weights or _column(rows, options.weight, model.schema.weight, model.schema)
    each = _ROW_BYTES + _METRICS_ROW_BYTES * (labels is not None) + 8 * (weights is not None)
    reserve(count * each, f"Evaluating {counted(count, 'row')}")
    weight = read_weights(weights) if weights else None
    if not count or (weight is not None and not weight.any()):
        raise InputError("There is nothing to evaluate: send at least one row with a weight above 0.")
    y, usable = (None, None) if labels is None else read_labels(labels, model.positive, model.negative)

    counter, margins = DriftCounter(model, scorer.effects), np.empty(count)
    warnings: list[str] = []
    for _, reading, done in scorer.read([rows], ScoreOptions(unknown=options.unknown)):
        batch, warnings = slice(done, done + reading.rows), reading.warnings
        margins[batch] = scorer.margins(reading)
        if reading.unscored is not None:
            margins[batch][reading.unscored] = np.nan
        counter.add(
            reading.inputs, model.probabilities(margins[batch]), None if weight is None else weight[batch]
        )

    metrics = None
    if y is not None:
        if usable is not None:
            warnings = [*warnings, f"Rows with no label are left out of the metrics: {np.sum(~usable):,}."]
        metrics = _metrics(model, y, margins, weight, usable, scorer.threshold(options.threshold))
    elif model.schema.target:
        warnings = [
            *warnings,
            f"There are no metrics, since the data has no column {quoted(model.schema.target)}.",
        ]
    return Evaluation(rows=count, metrics=metrics, drift=counter.result(), warnings=warnings)


def _sent(values: Any, field: str, rows: int, column: str | None) -> Source | None:
    """Labels or weights that came beside the rows."""
    if values is None:
        return None
    if column is not None:
        raise InputError(f"Send {field} or name the column {quoted(column)}, not both.")
    check_length(field, len(values), rows)
    return Source.of(values, field)


def _column(rows: Rows, asked: str | None, trained: str | None, schema: Schema) -> Source | None:
    """The column asked for, which must be there, or else the one that training used, if it is."""
    name = trained if asked is None else asked
    if name is None:
        return None
    if isinstance(rows, Matrix):
        names = list(rows.names or [])
        found = (
            matrix_column(rows, names.index(name), name) if name in names[: rows.values.shape[1]] else None
        )
    else:
        names, found = rows.column_names, Sources(rows, model=schema).find(name)
    if found is None and asked is not None:
        raise no_such_column(asked, "named in the request", names)
    return found


def _metrics(
    model: Model, y: Bools, margins: Floats, weight: Floats | None, labelled: Bools | None, threshold: float
) -> Metrics | None:
    usable = ~np.isnan(margins)
    if labelled is not None:
        usable &= labelled
    if weight is not None:
        usable &= weight > 0
    if not usable.all():
        y, margins, weight = y[usable], margins[usable], None if weight is None else weight[usable]
    return measure(y, margins, weight, threshold, model.family) if len(y) else None
