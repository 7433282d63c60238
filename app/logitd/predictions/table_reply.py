"""Scores as a CSV, Parquet or Arrow table, written batch by batch."""

from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from logitd.platform.problems import shorten
from logitd.predictions.served import Served
from logitfit.errors import InputError
from logitfit.scoring.explanations import NO_REASON
from logitfit.scoring.scorer import ScoreOptions, Scores

CSV = "text/csv"
PARQUET = "application/vnd.apache.parquet"
ARROW_STREAM = "application/vnd.apache.arrow.stream"
ARROW_FILE = "application/vnd.apache.arrow.file"


def _parquet_writer(output: IO[bytes], schema: pa.Schema) -> Any:
    # Scores are nearly all distinct, so a dictionary would only cost time.
    plain = {field.name for field in schema if pa.types.is_floating(field.type)}
    others = [name for name in schema.names if name not in plain]
    return pyarrow.parquet.ParquetWriter(output, schema, use_dictionary=others)


_WRITERS: dict[str, Callable[[IO[bytes], pa.Schema], Any]] = {
    PARQUET: _parquet_writer,
    "application/x-parquet": _parquet_writer,
    "application/parquet": _parquet_writer,
    ARROW_STREAM: pa.ipc.new_stream,
    ARROW_FILE: pa.ipc.new_file,
}
TABLE_TYPES = {CSV, *_WRITERS}

_FORMULA = r"^[\t\r]|^\s*[=+\-@＝＋－＠]"
_NUMBER = r"^[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?$"


def write_table(
    batches: Iterator[Scores], served: Served, options: ScoreOptions, output: IO[bytes], media_type: str
) -> None:
    tables = (_table(scores, served) for scores in batches)
    if media_type == CSV:
        for index, table in enumerate(tables):
            layout = pyarrow.csv.WriteOptions(include_header=index == 0)
            pyarrow.csv.write_csv(_spreadsheet_safe(table), output, layout)
        return
    first = next(tables)
    head = served.head(options.threshold)
    metadata = {
        name: value if isinstance(value, str) else orjson.dumps(value) for name, value in head.items()
    }
    with _WRITERS[media_type](output, first.schema.with_metadata(metadata)) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(_conformed(table, first.schema))


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """In JSON Lines, a kept column's type may change from one batch to the next."""
    for index, (field, column) in enumerate(zip(schema, table.columns, strict=True)):
        if column.type != field.type:
            try:
                table = table.set_column(index, field, column.cast(field.type))
            except pa.ArrowInvalid, pa.ArrowNotImplementedError:
                raise InputError(
                    f"The kept column {shorten(field.name)!r} changes its type part of the way through: "
                    "give it one type, or ask for JSON or CSV."
                ) from None
    return table


def _table(scores: Scores, served: Served) -> pa.Table:
    def column(values: Any) -> pa.Array:
        return pa.array(values, mask=scores.unscored)

    columns = {
        "probability": column(scores.probabilities),
        "label": served.label_array.take(column(scores.is_positive.view(np.int8))),
    }
    if scores.points is not None:
        columns["points"] = column(scores.points)
    if scores.bounds:
        columns["ci_low"], columns["ci_high"] = map(column, scores.bounds)
    if scores.contributions is not None:
        columns["baseline"] = column(np.full(len(scores.probabilities), served.scorer.baseline))
        for name, values in zip(served.scorer.names, scores.contributions.T, strict=True):
            columns[f"contribution[{name}]"] = column(values)
    if scores.reasons is not None:
        unscored = False if scores.unscored is None else scores.unscored
        for place, features in enumerate(scores.reasons.T, 1):
            chosen = pa.array(features, mask=(features == NO_REASON) | unscored)
            columns[f"reason_{place}"] = served.name_array.take(chosen)
    kept: dict[str, pa.ChunkedArray] = {}
    for name, values in scores.kept.items():
        while name in columns or name in kept:
            name = f"input_{name}"
        kept[name] = values
    return pa.Table.from_arrays([*kept.values(), *columns.values()], [*kept, *columns])


def _spreadsheet_safe(table: pa.Table) -> pa.Table:
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if not pa.types.is_primitive(column.type):
            try:
                column = _as_text(column.cast(pa.string()))
            except pa.ArrowInvalid, pa.ArrowNotImplementedError:
                detail = f"CSV cannot hold the values of column {shorten(name)!r}: ask for Parquet or Arrow."
                raise InputError(detail) from None
        columns.append(column)
    return pa.Table.from_arrays(columns, _as_text(pa.array(table.column_names)).to_pylist())


def _as_text(text: pa.Array) -> pa.Array:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    risky = pc.match_substring_regex(text, _FORMULA)
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
