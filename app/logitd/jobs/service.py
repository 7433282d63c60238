"""Accepting jobs, and reading them."""

import asyncio
import hashlib
import io
import time
from contextlib import suppress
from functools import partial

import sqlalchemy as sa
from starlette.concurrency import run_in_threadpool

from logitd.datasets.service import dataset_path
from logitd.http.paging import Page, Paging
from logitd.jobs.admission import Admitted, Submission, admit
from logitd.jobs.schemas import Job
from logitd.jobs.states import QUEUED, Status
from logitd.platform.database.tables import datasets, jobs, new_id
from logitd.platform.problems import Problem, shorten
from logitd.platform.storage import input_key
from logitd.services import Services
from logitfit.files.options import NO_OPTIONS

# A longer body would hold the GIL long enough for scoring requests to feel it.
LIGHT_BODY_BYTES = 2**18
_LIGHT_DATASET_BYTES = 2**22
_SHOWN = [column for column in jobs.c if column.name != "spec"]


async def submit(services: Services, submission: Submission) -> Job:
    if earlier := await run_in_threadpool(_screen, services, submission):
        return earlier
    is_light, dataset = isinstance(submission.body, bytes), None
    # The memory of a worker elsewhere is not known here. It fails the job with the same words.
    room = None if services.settings.no_worker else services.budget.ledger.room
    while isinstance(
        admitted := await services.helpers.run(
            partial(admit, services.settings, room, submission, dataset), is_light
        ),
        str,
    ):
        dataset = await services.reading_files(dataset_path, services, admitted)
        is_light &= dataset.stat().st_size <= _LIGHT_DATASET_BYTES
    return await services.writing_files(_create, services, submission, admitted)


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
        "has_inline": admitted.has_inline,
        "idempotency_key": submission.idempotency_key,
        "body_hash": _hash(submission) if submission.idempotency_key else None,
        "attempt": 0,
        "crashes": 0,
        "progress": QUEUED,
        "warnings": [],
    }
    if admitted.has_inline:
        services.storage.put(input_key(job_id), submission.inline_file)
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
    except Problem, sa.exc.IntegrityError:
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


async def wait_for_end(services: Services, job_id: str, seconds: float, job: Job | None = None) -> Job:
    """The job once it has ended, or as it stands when the time is up. In an outage, as it last stood."""
    deadline = time.monotonic() + seconds
    with services.waiters.watch(job_id) as ended:
        while True:
            ended.clear()
            try:
                job = await run_in_threadpool(read, services, job_id)
            except sa.exc.SQLAlchemyError:
                if job is None:
                    raise
            if job.finished_at or (left := deadline - time.monotonic()) <= 0 or services.waiters.draining:
                return job
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), left)


def list_jobs(services: Services, paging: Paging, status: Status | None, name: str | None) -> Page[Job]:
    wanted = {column: value for column, value in (("status", status), ("name", name)) if value}
    with services.database.connect() as connection:
        return paging.fetch(connection, sa.select(*_SHOWN).filter_by(**wanted), jobs.c.id, Job.from_row)
