"""Which workers are alive. DBOS does not notice a dead one, so each keeps a heartbeat.

Each also locks a file in its data folder. The lock ends with the process, so a worker on the same folder
knows of its death without waiting for the heartbeat to go stale.
"""

import fcntl
import os
import time
from contextlib import suppress

import sqlalchemy as sa

from logitd.platform.backend import Backend
from logitd.platform.database.engine import upsert
from logitd.platform.database.tables import workers
from logitd.platform.settings import Settings


def lock_for_life(settings: Settings, worker_id: str) -> None:
    (folder := settings.data_dir / "workers").mkdir(exist_ok=True)
    fcntl.flock(os.open(folder / worker_id, os.O_CREAT | os.O_WRONLY, 0o600), fcntl.LOCK_EX)


def strike_off_the_unlocked(backend: Backend) -> None:
    for path in backend.settings.data_dir.glob("workers/*"):
        with suppress(FileNotFoundError, BlockingIOError), path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            with backend.database.begin() as connection:
                leave(connection, path.name)
            path.unlink()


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

    def record(self, began: float) -> None:
        """A beat dates from when it `began`, however long the database took over it."""
        if self._last is not None and not self._is_beating:
            self._steady_from = time.monotonic() + self._timeout
        self._last = began

    @property
    def is_steady(self) -> bool:
        return self._is_beating and time.monotonic() >= self._steady_from

    @property
    def _is_beating(self) -> bool:
        return self._last is not None and time.monotonic() - self._last < self._timeout / 2
