"""Options that several client commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from logitd.cli.connection import without_none

LOCAL_URL = "http://127.0.0.1:8000"
_SERVICE, _READING = "The service", "Reading the file"

Url = Annotated[str, typer.Option(envvar="LOGITD_URL", help="Where it listens.", rich_help_panel=_SERVICE)]
Key = Annotated[
    str | None,
    typer.Option(envvar="LOGITD_KEY", help="A bearer key, if it has keys.", rich_help_panel=_SERVICE),
]
Ref = Annotated[str, typer.Argument(metavar="MODEL", help="churn, churn:3 or churn@production.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
TableFile = Annotated[
    Path, typer.Argument(exists=True, dir_okay=False, help="CSV, TSV, Parquet, Arrow, JSON Lines or Excel.")
]

Types = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN:TYPE", help="number, category or date.", rich_help_panel=_READING),
]
MissingValues = Annotated[
    list[str] | None,
    typer.Option(
        help="More texts that mean a gap, such as -999, or chol:0 in one column.", rich_help_panel=_READING
    ),
]
DateFormat = Annotated[str | None, typer.Option(help="Such as %d/%m/%Y.", rich_help_panel=_READING)]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark: . or ,", rich_help_panel=_READING)]
Header = Annotated[
    str | None,
    typer.Option(metavar="LINE|none", help="The line that holds the names.", rich_help_panel=_READING),
]
Sheet = Annotated[str | None, typer.Option(help="The workbook's sheet.", rich_help_panel=_READING)]


def split_names(values: list[str] | None) -> list[str] | None:
    """Of an option that can be repeated, or hold a list with commas."""
    return [name.strip() for value in values for name in value.split(",")] if values else None


def output(text: str) -> Any:
    return typer.Option("--output", "-o", dir_okay=False, help=text)


def reading(
    types: list[str] | None,
    missing_values: list[str] | None,
    date_format: str | None,
    decimal: str | None,
    header: str | None,
    sheet: str | None,
) -> dict[str, Any]:
    """The query that says how to read a file."""
    return without_none(locals())
