"""One process's claims on the ledger. Work announces its large steps through `logitfit.memory.reserve`."""

import ctypes
import gc
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import pyarrow as pa

from logitd.processes.ledger import Ledger, Row, Shortage, resident
from logitd.settings import MIB
from logitfit.memory import accounted

# A step this small comes out of the ledger's margin.
UNCLAIMED_BYTES = 16 * MIB
_PATIENCE_SECONDS = 30

T = TypeVar("T")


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

    def enter(self) -> None:
        """Take the row over from any process that had it before."""
        self.row.pid, self.row.ceiling = os.getpid(), 0
        self.note_rest()

    def note_rest(self, spare: int = 0) -> None:
        """Call when idle. `spare` is what this process holds, but would give back if asked."""
        with self._lock:
            if not self._claims:
                self.row.rest = max(0, resident(os.getpid()) - spare)

    def run(self, work: Callable[[], T], meanwhile: Callable[[Shortage], None]) -> T:
        """Work that is short of memory lets go of all it has, waits, and starts again: so none deadlocks."""
        size, purpose = 0, ""
        while True:
            try:
                with self.claim(size, purpose):
                    return work()
            except Shortage as shortage:
                size, purpose = max(size, shortage.size), shortage.purpose
            meanwhile(Shortage(size, purpose))
            self.ledger.check(size, purpose)
            time.sleep(pause())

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


def patience() -> Callable[[Shortage], None]:
    """A request's `meanwhile`: it gives up after a while, with a 429."""
    since: list[float] = []

    def meanwhile(shortage: Shortage) -> None:
        since[:] = since or [time.monotonic()]
        if time.monotonic() - since[0] > _PATIENCE_SECONDS:
            raise shortage.as_problem()

    return meanwhile


def pause() -> float:
    """Seconds between tries. They vary, so that two tasks do not keep refusing each other."""
    return random.uniform(0.05, 0.15)


def give_back() -> None:
    """Return freed memory to the system, which the allocators would otherwise keep."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
