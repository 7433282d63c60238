"""`logitd train`: upload a file, follow its job, and print the model."""

import json
import signal
import uuid
from contextlib import suppress
from typing import Annotated, Any

import typer

from logitd.cli import options, terminal
from logitd.cli.connection import Connection, file_body, path_of, without_none
from logitd.cli.summary import print_model

_INTERRUPTED = 128 + signal.SIGINT


def _fit(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="The fit")


def train(
    file: options.TableFile,
    target: Annotated[str | None, typer.Option(help="The column that holds the labels.")] = None,
    formula: Annotated[str | None, typer.Option(help="The terms, as in 'y ~ a * b', or auto.")] = None,
    model: Annotated[str | None, typer.Option(help="The name to add a version to.")] = None,
    positive: Annotated[str | None, typer.Option(help="The label whose probability is given.")] = None,
    features: Annotated[list[str] | None, _fit("The only columns to use.", "A,B")] = None,
    exclude: Annotated[list[str] | None, _fit("Columns to leave out.", "A,B")] = None,
    categorical: Annotated[list[str] | None, _fit("Numbers to treat as categories.", "A,B")] = None,
    weight: Annotated[str | None, _fit("The column of weights.")] = None,
    offset: Annotated[str | None, _fit("A column added to the log-odds.")] = None,
    folds: Annotated[int | None, _fit("Cross-validate in this many folds.")] = None,
    estimator: Annotated[str | None, _fit("auto, mle, firth or ols.")] = None,
    penalty: Annotated[str | None, _fit("A strength, or cv to choose one.")] = None,
    l1_ratio: Annotated[str | None, _fit("0 is ridge and 1 the lasso.")] = None,
    others: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="FIELD=VALUE",
            help="Any field of POST /train, such as reference.plan=pro or hyperparameters.epochs=500.",
            rich_help_panel="The fit",
        ),
    ] = None,
    types: options.Types = None,
    missing_values: options.MissingValues = None,
    date_format: options.DateFormat = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    sheet: options.Sheet = None,
    as_json: options.AsJson = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Fit a model to a file. Ctrl-C cancels the job."""
    if target is None and formula is None:
        terminal.fail("Name the column of labels with --target, or on the left side of --formula.")
    request = without_none(
        {
            "model": model,
            "target": target,
            "formula": formula,
            "positive": positive,
            "features": options.split_names(features),
            "exclude": options.split_names(exclude),
            "categorical": options.split_names(categorical),
            "weight": weight,
            "offset": offset,
            "validation": None if folds is None else {"folds": folds},
            "hyperparameters": without_none(
                {
                    "estimator": estimator,
                    "penalty": penalty and _value(penalty),
                    "l1_ratio": l1_ratio and _value(l1_ratio),
                }
            ),
        }
    )
    for assignment in others or []:
        _assign(request, assignment)
    reading = options.reading(types, missing_values, date_format, decimal, header, sheet)
    with Connection(url, key) as service:
        with file_body(file) as body:
            dataset = service.json("POST", "/datasets", params=reading, **body)["id"]
        try:
            job = _run_job(service, request | {"dataset": dataset})
        finally:
            service.tidy(path_of("datasets", dataset))
        if job["status"] != "succeeded":
            terminal.fail(job["error"]["detail"] if job["error"] else f"The job was {job['status']}.")
        print_model(service, job["model"], as_json)


def _value(text: str) -> Any:
    """As JSON if it is JSON, so that text needs no quotes."""
    with suppress(ValueError):
        json.dumps(value := json.loads(text), allow_nan=False)
        return value
    return text


def _assign(request: dict[str, Any], assignment: str) -> None:
    field, equals, text = assignment.partition("=")
    # Only the first dot nests, since a column's name may hold more.
    outer, dot, inner = field.partition(".")
    holder = request.setdefault(outer, {}) if dot else request
    if not equals or not isinstance(holder, dict):
        terminal.fail(f"--set {assignment} is not of the form FIELD=VALUE or FIELD.PART=VALUE.")
    holder[inner if dot else outer] = _value(text)


def _run_job(service: Connection, request: dict[str, Any]) -> Any:
    headers = {"Idempotency-Key": str(uuid.uuid4())}
    job = None
    try:
        with terminal.job_bar() as show:
            job = service.json("POST", "/train", json=request, headers=headers)
            while job["status"] in ("queued", "running"):
                show(job["progress"])
                job = service.json("GET", path_of("jobs", job["id"]), params={"wait": 0.25})
        return job
    except KeyboardInterrupt:
        # If the reply to the request had not come, the same key finds the job that it made.
        job = job or service.json("POST", "/train", json=request, headers=headers)
        job = service.json("POST", path_of("jobs", job["id"], "cancel"))
        terminal.note(
            f"Too late to cancel: {job['model']} was saved." if job["model"] else "Cancelled the job."
        )
        raise typer.Exit(_INTERRUPTED) from None
