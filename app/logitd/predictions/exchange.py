"""Where a request's work is done: here if it is small, and otherwise in a helper process, through files."""

import asyncio
import io
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Literal, Self, TypeVar

from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope

from logitd.datasets.service import dataset_path, read_dataset
from logitd.health.metrics import ROWS_SCORED
from logitd.http.access import require_full_key
from logitd.http.bodies import SMALL_BODY, read_body, read_or_spool
from logitd.payloads.body import Payload, parse_body
from logitd.predictions.served import WIDE, Served
from logitd.services import Services
from logitfit.data import Examples, Matrix, Rows
from logitfit.scoring.scorer import row_count
from logitfit.tables.limits import Limits
from logitfit.tables.options import NO_OPTIONS, ReadOptions

_CELLS_IN_THE_API = 500_000
# Reading a table's column costs as much as scoring this many rows of it.
_ROWS_A_COLUMN_COSTS = 100
_CHUNK_BYTES = 2**20

T = TypeVar("T")
Place = Literal["loop", "thread", "helper"]


@dataclass
class Body:
    content: bytes | Path
    limits: Limits
    reading: ReadOptions = NO_OPTIONS

    def read(self) -> bytes:
        return self.content.read_bytes() if isinstance(self.content, Path) else self.content

    @cached_property
    def payload(self) -> Payload:
        return parse_body(self.read(), self.limits, self.reading)

    def examples(self, dataset: Path | None, workspace: "Workspace") -> Examples:
        rows = self.payload.data
        # Rows that each bring their own keys make a table far larger than their text.
        if type(rows) is list and {dict}.issuperset(map(type, rows)):
            workspace.afford(len(rows) * len(set().union(*rows)))
        return self.payload.examples(None if dataset is None else read_dataset(dataset))

    async def options(self, services: Services, validate: Callable[[dict[str, Any]], T]) -> T:
        """The JSON's small fields, validated. They say what the rest is for."""
        if self.is_big:
            return await services.helpers.run(_validated, self, validate)
        return _validated(self, validate)

    @property
    def is_big(self) -> bool:
        return isinstance(self.content, Path)

    def place(self, served: Served, interval: float | None = None) -> Place:
        # Intervals work on the covariance, which has a value for each pair of terms.
        size = len(served.model.beta) ** 2 if interval else served.width
        return "helper" if self.is_big else "thread" if size > WIDE else "loop"

    def __reduce__(self) -> tuple[object, ...]:
        return Body, (self.content, self.limits, self.reading)


def _validated(body: Body, validate: Callable[[dict[str, Any]], T]) -> T:
    return validate(body.payload.fields)


class _TooMuchWork(Exception):
    """A small body held more rows than the API's own process should score."""


@dataclass
class Workspace:
    output: IO[bytes]
    scratch: Path
    cells: float

    def spend(self, rows: Rows, cells_per_row: int) -> Rows:
        """Call before working on rows. Past the budget, the task starts again in a helper."""
        count = row_count(rows) if isinstance(rows, Matrix) else row_count(rows) + _ROWS_A_COLUMN_COSTS
        self.cells -= self.afford(count * max(cells_per_row, 1))
        return rows

    def afford(self, cells: int) -> int:
        if cells > self.cells:
            raise _TooMuchWork
        return cells


@dataclass
class Outcome:
    media_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)
    rows_scored: int = 0


Task = Callable[[Workspace], Outcome]
"""Writes a reply. It may be started here and then again in a helper, so it must be picklable."""


class Exchange:
    """One request's body and reply. Nothing is sent until all rows are scored, so any can be refused."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._folder: Path | None = None
        self._cleanup = ExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._folder:
            await asyncio.to_thread(self._cleanup.close)

    async def receive(self, scope: Scope, receive: Receive, reading: ReadOptions = NO_OPTIONS) -> Body:
        limits = self._services.settings.input_limits
        if declared_length(scope) <= SMALL_BODY:
            return Body(await read_body(receive), limits, reading)
        return Body(await read_or_spool(receive, self._file("body")), limits, reading)

    async def run(self, task: Task, place: Place) -> Response:
        if place != "helper":
            output = io.BytesIO()
            workspace = Workspace(output, self._services.storage.scratch_folder, _CELLS_IN_THE_API)
            try:
                outcome = task(workspace) if place == "loop" else await asyncio.to_thread(task, workspace)
            except _TooMuchWork:
                pass
            else:
                ROWS_SCORED.inc(outcome.rows_scored)
                return Response(output.getvalue(), 200, outcome.headers, outcome.media_type)
        reply = self._file("reply")
        outcome = await self._services.helpers.run(_run_to_file, task, reply)
        ROWS_SCORED.inc(outcome.rows_scored)
        headers = {**outcome.headers, "Content-Length": str(reply.stat().st_size)}
        # An open file outlives its folder.
        return StreamingResponse(_chunks(reply.open("rb")), 200, headers, outcome.media_type)

    def _file(self, name: str) -> Path:
        self._folder = self._folder or self._cleanup.enter_context(self._services.storage.scratch())
        return self._folder / name


def declared_length(scope: Scope) -> float:
    headers = scope["logitd.headers"]
    return math.inf if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))


async def find_dataset(services: Services, scope: Scope, dataset_id: str | None) -> Path | None:
    if dataset_id is None:
        return None
    require_full_key(scope, "dataset")
    return await asyncio.to_thread(dataset_path, services, dataset_id)


def _run_to_file(task: Task, reply: Path) -> Outcome:
    with reply.open("wb") as output:
        return task(Workspace(output, reply.parent, math.inf))


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
