"""A job's life: queued, running, and one of three ends.

Each step is one conditional UPDATE, so whoever commits first decides: a cancel or a success, an old
attempt or a new one. DBOS decides only which worker is handed the job, and when.
"""

import time
from dataclasses import asdict, dataclass
from typing import Any, Literal

import sqlalchemy as sa
import structlog

from logitd.platform.backend import Backend
from logitd.platform.database.counters import increase
from logitd.platform.database.disk import draw_on_reserve
from logitd.platform.database.tables import UNFINISHED, AnyRow, jobs
from logitd.platform.files import release_dataset
from logitd.platform.problems import Problem
from logitd.platform.queue import JobQueue
from logitd.platform.storage import input_key
from logitd.registry.versions import Packed, add_version
from logitfit.base.progress import Progress

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
ENDINGS: tuple[Status, ...] = ("succeeded", "failed", "cancelled")
MAX_CRASHES = 3

QUEUED = asdict(Progress("queued", 0.0))
_WAITING = {"status": "queued", "progress": QUEUED, "started_at": None}

log = structlog.get_logger()


@dataclass(frozen=True)
class Attempt:
    """One worker's hold on a job. It lapses when the job ends or another attempt begins."""

    job: AnyRow

    @property
    def holds(self) -> sa.ColumnElement[bool]:
        return sa.and_(
            jobs.c.id == self.job.id, jobs.c.attempt == self.job.attempt, jobs.c.status == "running"
        )


def is_on_its_last_try(backend: Backend, job_id: str, worker_id: str) -> bool:
    """Whether the job, once this worker has claimed it, would fail at the next crash."""
    crashes = sa.select(_crashes_once_claimed(worker_id)).where(jobs.c.id == job_id, UNFINISHED)
    with backend.database.connect() as connection:
        return connection.scalar(crashes) == MAX_CRASHES - 1


def _crashes_once_claimed(worker_id: str) -> sa.ColumnElement[int]:
    crashed = sa.and_(jobs.c.status == "running", jobs.c.worker_id != worker_id)
    return jobs.c.crashes + sa.case((crashed, 1), else_=0)


def claim(backend: Backend, job_id: str, worker_id: str) -> Attempt | None:
    """Begin an attempt, unless the job has ended or has now lost too many workers."""
    begin = jobs.update().where(jobs.c.id == job_id, UNFINISHED).returning(jobs)
    begin = begin.values(
        status="running",
        attempt=jobs.c.attempt + 1,
        crashes=_crashes_once_claimed(worker_id),
        worker_id=worker_id,
        progress=asdict(Progress("loading", 0.0)),
        started_at=time.time(),
    )
    with backend.database.begin() as connection:
        job = connection.execute(begin).first()
    if job and job.crashes >= MAX_CRASHES:
        detail = f"The worker died {MAX_CRASHES} times while running this job, perhaps for lack of memory."
        fail(backend, Attempt(job), Problem(500, f"{detail} Send less data, or give the worker more memory."))
        return None
    return Attempt(job) if job else None


def report(backend: Backend, attempt: Attempt, progress: Progress) -> bool:
    """Returns whether the attempt still holds the job."""
    with backend.database.begin() as connection:
        return (
            connection.execute(jobs.update().where(attempt.holds).values(progress=asdict(progress))).rowcount
            > 0
        )


def succeed(backend: Backend, attempt: Attempt, model: Packed, warnings: list[str], done: Progress) -> None:
    with backend.database.begin() as connection:
        if not (
            job := _end(connection, attempt.holds, "succeeded", warnings=warnings, progress=asdict(done))
        ):
            return
        number = add_version(connection, job.name, model, job.id)
        connection.execute(jobs.update().where(jobs.c.id == job.id).values(version=number))
    backend.signals.send("model", job.name)
    _announce(backend, job)


def fail(backend: Backend, attempt: Attempt, problem: Problem) -> None:
    with backend.database.begin() as connection:
        job = _end(connection, attempt.holds, "failed", error=problem.document().model_dump())
    if job:
        _announce(backend, job)


def cancel(backend: Backend, job_id: str) -> None:
    draw_on_reserve(backend.settings)
    with backend.database.begin() as connection:
        job = _end(connection, sa.and_(jobs.c.id == job_id, UNFINISHED), "cancelled")
    if job:
        _announce(backend, job)


def hand_back(connection: sa.Connection, worker_id: str) -> None:
    """Return a worker's jobs to the queue, so that its going counts as no crash."""
    held = jobs.update().where(jobs.c.worker_id == worker_id, jobs.c.status == "running")
    connection.execute(held.values(_WAITING))


def move_to_long_lane(backend: Backend, attempt: Attempt) -> None:
    with backend.database.begin() as connection:
        if connection.execute(jobs.update().where(attempt.holds).values(_WAITING)).rowcount:
            JobQueue(backend.database).enqueue(connection, attempt.job.id, "long", moved=True)
    backend.signals.send("queued", "long")


def _end(
    connection: sa.Connection, condition: sa.ColumnElement[bool], status: Status, **values: Any
) -> AnyRow | None:
    update = jobs.update().where(condition).values(status=status, finished_at=time.time(), **values)
    if job := connection.execute(update.returning(*jobs.c["id", "name", "status", "dataset_id"])).first():
        increase(connection, status)
    return job


def _announce(backend: Backend, job: AnyRow) -> None:
    try:
        backend.storage.delete(input_key(job.id))
        if job.dataset_id:
            release_dataset(backend, job.dataset_id)
    except Exception:
        log.warning("files left for the next sweep", job=job.id, exc_info=True)
    backend.signals.send("ended", job.id)
    log.info("job ended", job=job.id, status=job.status)
