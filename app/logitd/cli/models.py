"""Listing and showing models, and moving them into and out of files."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from logitd.cli import options, terminal
from logitd.cli.connection import Connection, file_body, path_of, saving, without_none
from logitd.cli.summary import print_model

_FORMATS = ("json", "onnx", "sql")


def models(
    name: Annotated[str | None, typer.Argument(help="List this model's versions instead.")] = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """List the models, or one model's versions."""
    with Connection(url, key) as service:
        items = list(service.items(path_of("models", name, "versions") if name else "/models"))
    if as_json:
        terminal.print_json(items)
    elif not items:
        terminal.note("There are no models yet. Make one with: logitd train FILE --target COLUMN")
    elif name:
        header = ["Version", "Aliases", "Created", "Estimator", "Rows", "AUC", "Measured"]
        rows = [
            [
                *(item["ref"], ", ".join(item["aliases"]), terminal.local_time(item["created_at"])),
                *(
                    item["estimator"],
                    item["rows"],
                    item["auc"],
                    "held-out" if item["held_out"] else "in-sample",
                ),
            ]
            for item in items
        ]
        terminal.print_table(header, rows)
    else:
        rows = [
            [
                *(item["name"], item["ref"], item["versions"]),
                ", ".join(f"{alias}={version}" for alias, version in item["aliases"].items()),
                terminal.local_time(item["updated_at"]),
            ]
            for item in items
        ]
        terminal.print_table(["Model", "Serves", "Versions", "Aliases", "Updated"], rows)


def show(
    model: options.Ref,
    all_terms: Annotated[bool, typer.Option("--all", help="List every term of a wide model.")] = False,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Print a model's estimates, metrics and warnings."""
    with Connection(url, key) as service:
        print_model(service, model, as_json, all_terms)


def report(
    model: options.Ref,
    output: Annotated[Path | None, options.output("Default: NAME-VERSION.html, or the pipe.")] = None,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Save a model's HTML report."""
    with Connection(url, key) as service:
        _save(service, model, "report", {}, output, "html")


def export(
    model: options.Ref,
    output: Annotated[Path | None, options.output("Default: NAME-VERSION.FORMAT, or the pipe.")] = None,
    form: Annotated[
        Literal["json", "onnx", "sql"] | None,
        typer.Option("--format", help="Default: the output's ending, or json."),
    ] = None,
    dialect: Annotated[str | None, typer.Option(help="For SQL: sqlite, postgresql or duckdb.")] = None,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Save a model as JSON, ONNX or a SQL expression."""
    ending = output.suffix.lower().removeprefix(".") if output else ""
    chosen = form or (ending if ending in _FORMATS else "sql" if dialect else "json")
    with Connection(url, key) as service:
        _save(service, model, "export", without_none({"format": chosen, "dialect": dialect}), output, chosen)


def import_model(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A JSON export.")],
    name: Annotated[str | None, typer.Option(help="Instead of the name in the file.")] = None,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Add a JSON export as a new version."""
    with Connection(url, key) as service, file_body(file, "application/json") as body:
        model = service.json("POST", "/models/import", params=without_none({"name": name}), **body)
    terminal.say(f"Imported {model['ref']}.")


def _save(
    service: Connection, ref: str, route: str, query: dict[str, str], output: Path | None, suffix: str
) -> None:
    if output is None and sys.stdout.isatty():
        ref = service.json("GET", path_of("models", ref))["ref"]
        output = Path(Path(f"{ref.replace(':', '-')}.{suffix}").name)
    with saving(output) as sink:
        service.download("GET", path_of("models", ref, route), sink, params=query)
    if output:
        terminal.note(f"Saved {output}.")
