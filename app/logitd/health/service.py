"""Readiness, and the metrics that are read from the database and so are the same on every replica."""

import os
import time
from collections.abc import Iterator

import sqlalchemy as sa
from prometheus_client import REGISTRY, CollectorRegistry, Metric, generate_latest, multiprocess
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.concurrency import run_in_threadpool

from logitd.jobs.states import ENDINGS
from logitd.platform.backend import Backend
from logitd.platform.database.tables import counters, jobs
from logitd.platform.roster import live_workers
from logitd.services import Services


async def is_ready(services: Services) -> bool:
    """Whether a prediction can be served. Cached models can, whatever the state of the database."""
    return len(services.models) > 0 or await run_in_threadpool(_database_answers, services.database)


def _database_answers(database: sa.Engine) -> bool:
    try:
        with database.connect() as connection:
            connection.execute(sa.select(1))
    except sa.exc.SQLAlchemyError:
        return False
    return True


def exposition(backend: Backend) -> bytes:
    registry = CollectorRegistry()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(REGISTRY)
    registry.register(_Records(backend))
    return generate_latest(registry)


class _Records(Collector):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def collect(self) -> Iterator[Metric]:
        try:
            with self._backend.database.connect() as connection:
                metrics = list(self._read(connection))
        except sa.exc.SQLAlchemyError:
            metrics = []
        yield GaugeMetricFamily("logitd_database_up", "Whether the database answers.", bool(metrics))
        yield from metrics

    def _read(self, connection: sa.Connection) -> Iterator[Metric]:
        counted = sa.select(sa.func.count(), sa.func.min(jobs.c.created_at))
        queued, oldest = connection.execute(counted.where(jobs.c.status == "queued")).one()
        running, _ = connection.execute(counted.where(jobs.c.status == "running")).one()
        age = time.time() - oldest if queued else 0
        yield GaugeMetricFamily("logitd_queue_depth", "Jobs waiting for a worker.", queued)
        yield GaugeMetricFamily("logitd_queue_age_seconds", "How long the oldest has waited.", age)
        yield GaugeMetricFamily("logitd_jobs_running", "Jobs that a worker has begun.", running)
        workers = live_workers(connection, self._backend.settings)
        yield GaugeMetricFamily("logitd_live_workers", "Workers with a recent heartbeat.", len(workers))
        totals = {row.name: row.value for row in connection.execute(counters.select())}
        yield CounterMetricFamily(
            "logitd_compiles", "Programs that workers compiled.", totals.get("compiles", 0)
        )
        outcomes = CounterMetricFamily("logitd_jobs", "Jobs that ended.", labels=["status"])
        for status in ENDINGS:
            outcomes.add_metric([status], totals.get(status, 0))
        yield outcomes
