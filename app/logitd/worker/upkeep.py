"""What every worker does between and beside its jobs. Any number may do it at once."""

import time

import sqlalchemy as sa
import structlog
from dbos import DBOS, WorkflowStatus

from logitd.platform import files
from logitd.platform.backend import Backend
from logitd.platform.database.tables import UNFINISHED, jobs, workers
from logitd.platform.queue import JobQueue, workflow_ids
from logitd.platform.roster import Pulse, live_workers, strike_off_the_unlocked

_IDEMPOTENCY_SECONDS = 86400
_BATCH = 1000

log = structlog.get_logger()


def take_over_from_the_dead(backend: Backend, pulse: Pulse) -> bool:
    """Put dead workers' jobs back in the queue, and say whether there were any."""
    if not pulse.is_steady:
        return False
    strike_off_the_unlocked(backend)
    holders = {workflow.executor_id for workflow in _workflows("PENDING") if workflow.executor_id}
    with backend.database.connect() as connection:
        dead = sorted(holders - live_workers(connection, backend.settings))
    # If the database stalled meanwhile, every heartbeat looks stale.
    if not (dead and pulse.is_steady):
        return False
    log.warning("taking over jobs", workers=dead)
    DBOS.recover_workflows(dead)
    return True


def has_waiting_jobs(lane: str) -> bool:
    """Not for a workflow's own thread, where DBOS would record the answer as a step."""
    return bool(
        DBOS.list_workflows(status="ENQUEUED", queue_name=lane, limit=1, load_input=False, load_output=False)
    )


def tidy(backend: Backend) -> None:
    _requeue_stranded(backend)
    _expire(backend)
    files.sweep(backend)


def _requeue_stranded(backend: Backend) -> None:
    """An unfinished job with no workflow and no worker, as when two attempts overtook each other."""
    with backend.database.connect() as connection:
        alive = jobs.c.worker_id.in_(live_workers(connection, backend.settings))
        idle = sa.select(jobs.c.id).where(UNFINISHED, sa.or_(jobs.c.status == "queued", ~alive))
        waiting = set(connection.scalars(idle))
        queued = {workflow.workflow_id for workflow in _workflows("ENQUEUED", "PENDING")}
        stranded = [
            job for job in waiting & set(connection.scalars(idle)) if queued.isdisjoint(workflow_ids(job))
        ]
    for job_id in stranded:
        log.warning("queueing a stranded job again", job=job_id)
        DBOS.delete_workflows(list(workflow_ids(job_id)))
        with backend.database.begin() as connection:
            JobQueue(backend.database).enqueue(connection, job_id, "long")


def _expire(backend: Backend) -> None:
    now = time.time()
    key_expired = sa.or_(jobs.c.idempotency_key.is_(None), jobs.c.finished_at < now - _IDEMPOTENCY_SECONDS)
    old = sa.select(jobs.c.id).where(
        jobs.c.finished_at < now - backend.settings.job_retention_seconds, key_expired
    )
    while True:
        with backend.database.connect() as connection:
            expired = list(connection.scalars(old.limit(_BATCH)))
        if not expired:
            break
        DBOS.delete_workflows([each for job_id in expired for each in workflow_ids(job_id)])
        with backend.database.begin() as connection:
            connection.execute(jobs.delete().where(jobs.c.id.in_(expired)))
    with backend.database.begin() as connection:
        connection.execute(workers.delete().where(workers.c.seen_at < now - _IDEMPOTENCY_SECONDS))


def _workflows(*statuses: str) -> list[WorkflowStatus]:
    return DBOS.list_workflows(status=list(statuses), load_input=False, load_output=False)
