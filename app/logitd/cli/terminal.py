"""What the client commands print. Results go to standard output, and all else to standard error."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NoReturn

import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, ProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_UNWRAPPED = 10_000


# One for all messages, so that they print above a progress bar and not into it.
_messages = Console(stderr=True, markup=False, emoji=False, highlight=False)


def _results() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNWRAPPED
    return console


def plain(text: object) -> str:
    """Text from a file or the service, with nothing that a terminal would obey."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(text: str, style: str | None = None) -> None:
    _results().print(plain(text), style=style, soft_wrap=True)


def note(text: str, style: str | None = None) -> None:
    _messages.print(plain(text), style=style, soft_wrap=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"Warning: {warning}", "yellow")


def fail(text: str) -> NoReturn:
    note(f"Error: {text}", "red")
    raise typer.Exit(1)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Figures line up on the right. In a narrow terminal cells wrap, so that nothing is cut off."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        figures = any(isinstance(row[index], int | float) for row in rows)
        table.add_column(plain(title), justify="right" if figures else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    _results().print(table)


def local_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:#.4g}".removesuffix(".") if value else "0"
    return "" if value is None else plain(value)


def _bar(detail: ProgressColumn) -> Progress:
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), detail, TimeElapsedColumn())
    return Progress(*columns, console=_messages, transient=True, disable=not _messages.is_terminal)


@contextmanager
def transfer_bar(title: str, size: int | None) -> Iterator[Callable[[int], None]]:
    with _bar(DownloadColumn()) as bar:
        task = bar.add_task(plain(title), total=size)
        yield lambda sent: bar.advance(task, sent)


@contextmanager
def job_bar() -> Iterator[Callable[[dict[str, Any]], None]]:
    """Shows a job's `progress`."""
    with _bar(TextColumn("{task.percentage:3.0f}% {task.fields[step]}")) as bar:
        task = bar.add_task("Checking", total=1, step="")

        def show(progress: dict[str, Any]) -> None:
            step = (
                ""
                if progress["loss"] is None
                else f"step {progress['iteration']:,}, loss {progress['loss']:.6g}"
            )
            bar.update(
                task,
                description=plain(progress["stage"]).capitalize(),
                completed=progress["fraction"],
                step=step,
            )

        yield show
