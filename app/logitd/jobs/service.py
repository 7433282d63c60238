"""Accepting jobs, and reading them."""

import asyncio
import hashlib
import io
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from logitd.database.tables import datasets, jobs, new_id
from logitd.http.paging import Page, Paging
from logitd.jobs.admission import Admitted, TooHeavy, admit, admit_in_helper
from logitd.jobs.schemas import Job
from logitd.jobs.states import QUEUED, Status
from logitd.problems import Problem, shorten
from logitd.services import Services
from logitd.storage import input_key
from logitfit.tables.options import NO_OPTIONS, ReadOptions

# A longer body would hold the GIL long enough for scoring requests to feel it.
LIGHT_BODY_BYTES = 2**18
_POLL_SECONDS = 0.5
_SHOWN = [column for column in jobs.c if column.name != "spec"]


@dataclass(frozen=True)
class Submission:
    body: bytes | Path
    reading: ReadOptions
    folder: Path
    idempotency_key: str | None


async def submit(services: Services, submission: Submission) -> Job:
    body, folder = submission.body, submission.folder
    if isinstance(body, bytes):
        with suppress(TooHeavy):
            return await asyncio.to_thread(_submit_light, services, submission, body)
    if earlier := await asyncio.to_thread(_screen, services, submission):
        return earlier
    admitted = await services.helpers.run(
        admit_in_helper, services.settings, body, submission.reading, folder
    )
    return await asyncio.to_thread(_create, services, submission, admitted)


def _submit_light(services: Services, submission: Submission, body: bytes) -> Job:
    if earlier := _screen(services, submission):
        return earlier
    return _create(
        services, submission, admit(services, body, submission.reading, submission.folder, only_if_light=True)
    )


def _screen(services: Services, submission: Submission) -> Job | None:
    """Before any parsing: the job that this request has already made, or a refusal if there is no room."""
    with services.database.connect() as connection:
        key = submission.idempotency_key
        if key and (earlier := connection.execute(sa.select(*_SHOWN).filter_by(idempotency_key=key)).first()):
            if earlier.body_hash != _hash(submission):
                raise Problem(
                    422, "This Idempotency-Key was used with another body or query. Send a new key."
                )
            return Job.from_row(earlier)
        _require_room(services, connection, 1)
    return None


def _create(services: Services, submission: Submission, admitted: Admitted) -> Job:
    job_id = new_id()
    values: dict[str, object] = {
        "id": job_id,
        "status": "queued",
        "name": admitted.name or f"model-{job_id[-10:]}",
        "spec": admitted.spec,
        "dataset_id": admitted.dataset_id,
        "has_inline": admitted.inline_file is not None,
        "idempotency_key": submission.idempotency_key,
        "body_hash": _hash(submission) if submission.idempotency_key else None,
        "attempt": 0,
        "crashes": 0,
        "progress": QUEUED,
        "warnings": [],
    }
    if admitted.inline_file:
        services.storage.put(input_key(job_id), admitted.inline_file)
    try:
        with services.database.begin() as connection:
            row = connection.execute(
                jobs.insert().returning(*_SHOWN), {**values, "created_at": time.time()}
            ).one()
            _require_room(services, connection, 0)
            if admitted.dataset_id:
                _hold_dataset(connection, admitted.dataset_id)
            services.queue.enqueue(connection, job_id, admitted.lane)
    # After any other error the commit may have gone through, so the file is left for the sweep to judge.
    except (Problem, sa.exc.IntegrityError):
        services.storage.delete(input_key(job_id))
        if earlier := _screen(services, submission):
            return earlier
        raise
    services.signals.send("queued", admitted.lane)
    return Job.from_row(row)


def _require_room(services: Services, connection: sa.Connection, more: int) -> None:
    queued = connection.execute(sa.select(sa.func.count()).where(jobs.c.status == "queued")).scalar_one()
    if queued + more > (limit := services.settings.max_queued_jobs):
        detail = f"The queue is full, at {limit:,} jobs. Try again later, or add workers."
        raise Problem(429, detail, headers={"Retry-After": "5"})


def _hold_dataset(connection: sa.Connection, dataset_id: str) -> None:
    """A deletion now waits for the commit, and then sees that the job needs the file."""
    if not connection.scalar(sa.select(datasets.c.id).filter_by(id=dataset_id).with_for_update(read=True)):
        raise Problem(404, f"The data set {dataset_id} has just been deleted. Upload it again.")


def _hash(submission: Submission) -> str:
    body = submission.body
    with io.BytesIO(body) if isinstance(body, bytes) else body.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    if submission.reading != NO_OPTIONS:
        digest.update(repr(submission.reading).encode())
    return digest.hexdigest()


def read(services: Services, job_id: str) -> Job:
    with services.database.connect() as connection:
        if not (row := connection.execute(sa.select(*_SHOWN).filter_by(id=job_id)).first()):
            raise Problem(404, f"There is no job {shorten(job_id)!r}. GET /jobs lists them.")
    if row.version:
        # Whoever has seen the success must get its version, even if the signal is still on its way.
        services.models.doubt(row.name)
    return Job.from_row(row)


async def wait_for_end(
    services: Services, job_id: str, seconds: float, caller_left: Callable[[], Awaitable[bool]]
) -> Job:
    """The job once it has ended, or as it stands when the time is up."""
    deadline = time.monotonic() + seconds
    with services.waiters.watch(job_id) as ended:
        while True:
            ended.clear()
            job = await asyncio.to_thread(read, services, job_id)
            left = deadline - time.monotonic()
            if job.finished_at or left <= 0 or services.waiters.draining or await caller_left():
                return job
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), min(left, _POLL_SECONDS))


def list_jobs(services: Services, paging: Paging, status: Status | None, name: str | None) -> Page[Job]:
    wanted = {column: value for column, value in (("status", status), ("name", name)) if value}
    with services.database.connect() as connection:
        return paging.fetch(connection, sa.select(*_SHOWN).filter_by(**wanted), jobs.c.id, Job.from_row)
