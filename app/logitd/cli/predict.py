"""`logitd predict`: score a file."""

import csv
import io
import itertools
import json
import sys
import tempfile
from pathlib import Path
from typing import IO, Annotated

import typer

from logitd.cli import options, terminal
from logitd.cli.connection import Connection, file_body, saving, without_none

_PREVIEW_ROWS = 20
_MEDIA_TYPES = {
    ".csv": "text/csv",
    ".json": "application/json",
    ".parquet": "application/vnd.apache.parquet",
    ".arrow": "application/vnd.apache.arrow.file",
}


def predict(
    model: options.Ref,
    file: options.TableFile,
    output: Annotated[Path | None, options.output("A .csv, .json, .parquet or .arrow file to write.")] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Columns to echo, such as an id.")
    ] = None,
    unknown: Annotated[
        str | None, typer.Option(help="For an unseen level or an unexpected gap: error, average or null.")
    ] = None,
    threshold: Annotated[float | None, typer.Option(help="Instead of the model's own.")] = None,
    interval: Annotated[float | None, typer.Option(help="Add confidence limits, such as at 0.95.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add each feature's contribution.")] = False,
    reasons: Annotated[
        int | None, typer.Option(help="Name this many features that raise each score.")
    ] = None,
    missing_values: options.MissingValues = None,
    date_format: options.DateFormat = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Score a file. A terminal gets the first rows as a table, and a pipe gets all of them as CSV."""
    accept = _MEDIA_TYPES.get(output.suffix.lower() if output else ".csv")
    if accept is None:
        terminal.fail(f"The output's name must end in one of {', '.join(_MEDIA_TYPES)}.")
    if output and output.exists() and output.samefile(file):
        terminal.fail("The scores would replace the rows. Give --output another name.")
    query = options.reading(None, missing_values, date_format, decimal, header, sheet) | without_none(
        {
            "model": model,
            "keep": options.split_names(keep),
            "unknown": unknown,
            "threshold": threshold,
            "interval": interval,
            "explain": explain,
            "reasons": reasons,
        }
    )
    preview = output is None and sys.stdout.isatty()
    with Connection(url, key) as service, tempfile.TemporaryFile() if preview else saving(output) as sink:
        with file_body(file) as body:
            body["headers"]["Accept"] = accept
            headers = service.download("POST", "/predict", sink, params=query, **body)
        if preview:
            _print_preview(sink)
    terminal.note(f"Scored by {headers['logitd-model']}{f' into {output}' if output else ''}.")
    terminal.warn(json.loads(headers.get("logitd-warnings", "[]")))


def _print_preview(scores: IO[bytes]) -> None:
    scores.seek(0)
    header, *rows = itertools.islice(
        csv.reader(io.TextIOWrapper(scores, "utf-8", newline="")), _PREVIEW_ROWS + 2
    )
    figures = [
        name in ("probability", "ci_low", "ci_high", "baseline") or name.startswith("contribution[")
        for name in header
    ]
    shown = [
        [float(cell) if is_figure and cell else cell for cell, is_figure in zip(row, figures, strict=True)]
        for row in rows[:_PREVIEW_ROWS]
    ]
    terminal.print_table(header, shown)
    if len(rows) > _PREVIEW_ROWS:
        terminal.note(f"These are the first {_PREVIEW_ROWS} rows. For all of them, add --output scores.csv")
