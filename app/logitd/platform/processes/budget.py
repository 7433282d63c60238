"""One process's claims on the ledger. Work announces its large steps through `reserve`."""

import asyncio
import ctypes
import gc
import os
import random
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import pyarrow as pa

from logitd.platform.processes.ledger import Ledger, Row, Shortage, resident
from logitd.platform.settings import MIB
from logitfit.base.memory import accounted

# A step this small comes out of the ledger's margin.
UNCLAIMED_BYTES = 16 * MIB
_PATIENCE_SECONDS = 30


class Budget:
    def __init__(self, ledger: Ledger, row: int) -> None:
        self.ledger, self._row = ledger, row
        self._claims: dict[object, int] = {}
        self._base = 0
        self._lock = threading.Lock()

    @property
    def row(self) -> Row:
        row: Row = self.ledger.rows[self._row]
        return row

    def enter(self, growth: int) -> None:
        """Take the row over from any process that had it. `growth` is what first uses will add for good."""
        self.row.pid, self.row.ceiling, self.row.rest = os.getpid(), 0, resident(os.getpid()) + growth

    def run[T](self, work: Callable[[], T], meanwhile: Callable[[Shortage], None]) -> T:
        """Work that is short of memory lets go of all it has, waits, and starts again: so none deadlocks."""
        needs = Shortage(0, "")
        while True:
            try:
                with self.claim(needs.size, needs.purpose):
                    return work()
            except Shortage as found:
                needs = Shortage(max(needs.size, found.size), found.purpose)
            time.sleep(_pause_before_retrying(self.ledger, needs, meanwhile))

    @contextmanager
    def claim(self, size: int = 0, purpose: str = "") -> Iterator[None]:
        """Raises Shortage, here or at any later step."""
        task, at_start = object(), resident(os.getpid())

        def grow(more: int, purpose: str) -> None:
            if more <= UNCLAIMED_BYTES:
                return
            with self._lock:
                held, mine = resident(os.getpid()), self._claims.get(task, 0)
                self._base = self._base if self._claims else min(held, at_start)
                others = sum(self._claims.values()) - mine
                ceiling = max(held, self._base + others) + more
                if ceiling > self.row.ceiling and not self.ledger.raise_ceiling(self.row, ceiling):
                    raise Shortage(more + max(0, held - at_start - others), purpose)
                self._claims[task] = max(mine, ceiling - self._base - others)

        try:
            grow(size, purpose)
            with accounted(grow):
                yield
        finally:
            with self._lock:
                if self._claims.pop(task, 0):
                    self.row.ceiling = self._base + sum(self._claims.values()) if self._claims else 0


async def when_there_is_room[T](ledger: Ledger, attempt: Callable[[Shortage], Awaitable[T]]) -> T:
    """`Budget.run` for the event loop. Each attempt is told what the earlier ones were found to need."""
    needs, meanwhile = Shortage(0, "This request"), patience()
    while True:
        try:
            return await attempt(needs)
        except Shortage as found:
            needs = Shortage(max(needs.size, found.size), found.purpose)
        await asyncio.sleep(_pause_before_retrying(ledger, needs, meanwhile))


def patience() -> Callable[[Shortage], None]:
    """A request's `meanwhile`: it gives up after a while, with a 429."""
    since: list[float] = []

    def meanwhile(shortage: Shortage) -> None:
        since[:] = since or [time.monotonic()]
        if time.monotonic() - since[0] > _PATIENCE_SECONDS:
            raise shortage.as_problem()

    return meanwhile


def _pause_before_retrying(ledger: Ledger, needs: Shortage, meanwhile: Callable[[Shortage], None]) -> float:
    """Raises if the work can never fit. Pauses vary, so that two tasks do not keep refusing each other."""
    ledger.room.check(needs.size, needs.purpose)
    meanwhile(needs)
    return random.uniform(0.05, 0.15)


def give_back() -> None:
    """Return freed memory to the system, which the allocators would otherwise keep."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
