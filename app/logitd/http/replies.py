"""Runs the task that writes a reply: here if it is small, and otherwise in a helper process."""

import asyncio
import io
import math
import os
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Literal

from starlette.responses import Response, StreamingResponse

from logitd.platform.metrics import ROWS_SCORED
from logitd.platform.processes.helpers import TooHeavy, lightly
from logitd.services import Services
from logitfit.data import Matrix, Rows
from logitfit.scoring.scorer import row_count

_CELLS_IN_THE_API = 500_000
# Reading a table's column costs as much as scoring this many rows of it.
_ROWS_A_COLUMN_COSTS = 100
_CHUNK_BYTES = 2**20

Place = Literal["loop", "thread", "helper", "long"]
"""`long` is a helper too, for work that may take a while."""


@dataclass
class Workspace:
    output: IO[bytes]
    scratch: Path
    cells: float

    def spend(self, rows: Rows, cells_per_row: int) -> Rows:
        """Call before working on rows. Past the budget, the task starts again in a helper."""
        count = row_count(rows) if isinstance(rows, Matrix) else row_count(rows) + _ROWS_A_COLUMN_COSTS
        self.cells -= count * max(cells_per_row, 1)
        if self.cells < 0:
            raise TooHeavy
        return rows


@dataclass
class Outcome:
    media_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)
    rows_scored: int = 0


Task = Callable[[Workspace], Outcome]
"""Writes a reply. It may be started here and then again in a helper, so it must be picklable."""


async def respond(services: Services, task: Task, place: Place) -> Response:
    """Nothing is sent until the task is done, so it can refuse at any point."""
    outcome, output = await _run(services, task, place)
    ROWS_SCORED.inc(outcome.rows_scored)
    if isinstance(output, bytes):
        return Response(output, 200, outcome.headers, outcome.media_type)
    headers = {**outcome.headers, "Content-Length": str(os.fstat(output.fileno()).st_size)}
    return StreamingResponse(_chunks(output), 200, headers, outcome.media_type)


async def _run(services: Services, task: Task, place: Place) -> tuple[Outcome, bytes | IO[bytes]]:
    scratch = services.storage.scratch_folder
    if place in ("loop", "thread"):
        output = io.BytesIO()
        work = partial(task, Workspace(output, scratch, _CELLS_IN_THE_API))
        with suppress(TooHeavy):
            outcome = lightly(work) if place == "loop" else await asyncio.to_thread(lightly, work)
            return outcome, output.getvalue()
    return await services.helpers.write(partial(_in_helper, task, scratch), is_short=place != "long")


def _in_helper(task: Task, scratch: Path, output: IO[bytes]) -> Outcome:
    return task(Workspace(output, scratch, math.inf))


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    try:
        while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
            yield chunk
    finally:
        # Closing it deletes it, which for a large file takes long enough to hold up scoring.
        asyncio.get_running_loop().run_in_executor(None, file.close)
