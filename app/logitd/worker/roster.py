"""Which workers are alive. DBOS does not notice a dead one, so each keeps a heartbeat."""

import time

import sqlalchemy as sa

from logitd.database.engine import upsert
from logitd.database.tables import workers
from logitd.settings import Settings


def beat(connection: sa.Connection, worker_id: str) -> None:
    now = {"seen_at": time.time()}
    insert = upsert(connection, workers).values(id=worker_id, **now)
    connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=now))


def leave(connection: sa.Connection, worker_id: str) -> None:
    connection.execute(workers.delete().filter_by(id=worker_id))


def live_workers(connection: sa.Connection, settings: Settings) -> set[str]:
    recent = workers.c.seen_at > time.time() - settings.worker_timeout_seconds
    return set(connection.scalars(sa.select(workers.c.id).where(recent)))


class Pulse:
    """A worker's own beats. A gap in them was likely an outage, after which its peers need time too."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._last: float | None = None
        self._steady_from = 0.0

    def record(self) -> None:
        if self._last is not None and not self._is_beating:
            self._steady_from = time.monotonic() + self._timeout
        self._last = time.monotonic()

    @property
    def is_steady(self) -> bool:
        return self._is_beating and time.monotonic() >= self._steady_from

    @property
    def _is_beating(self) -> bool:
        return self._last is not None and time.monotonic() - self._last < self._timeout / 2
