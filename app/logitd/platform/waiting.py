"""Long polls: requests that sleep until their job ends."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa
from starlette.concurrency import run_in_threadpool

from logitd.platform.database.tables import UNFINISHED, jobs

_CHECK_SECONDS = 0.5


class Waiters:
    """Used on the event loop only."""

    def __init__(self) -> None:
        self._events: dict[str, set[asyncio.Event]] = {}
        self.draining = False

    @contextmanager
    def watch(self, job_id: str) -> Iterator[asyncio.Event]:
        events = self._events.setdefault(job_id, set())
        events.add(event := asyncio.Event())
        try:
            yield event
        finally:
            events.remove(event)
            if not events:
                del self._events[job_id]

    def wake(self, job_id: str) -> None:
        for event in self._events.get(job_id, ()):
            event.set()

    def drain(self) -> None:
        self.draining = True
        for job_id in self._events:
            self.wake(job_id)

    async def keep_watch(self, database: sa.Engine) -> None:
        """One query, however many are waiting, catches the endings whose signals were lost."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if watched := set(self._events):
                with suppress(sa.exc.SQLAlchemyError):
                    for job_id in watched - await run_in_threadpool(_unfinished, database):
                        self.wake(job_id)


def _unfinished(database: sa.Engine) -> set[str]:
    with database.connect() as connection:
        return set(connection.scalars(sa.select(jobs.c.id).where(UNFINISHED)))
