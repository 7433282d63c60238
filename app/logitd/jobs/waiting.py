"""Long polls: requests that sleep until their job ends."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Waiters:
    """Used on the event loop only."""

    def __init__(self) -> None:
        self._events: dict[asyncio.Event, str] = {}
        self.draining = False

    @contextmanager
    def watch(self, job_id: str) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        self._events[event] = job_id
        try:
            yield event
        finally:
            del self._events[event]

    def wake(self, job_id: str) -> None:
        for event, watched in self._events.items():
            if watched == job_id:
                event.set()
