"""What each process of the service holds, or has claimed, of one memory limit."""

import ctypes
import time
from typing import NamedTuple

import psutil

from logitd.platform.problems import Problem
from logitd.platform.processes.children import SPAWN
from logitd.platform.settings import MIB

HELPERS = 4
WORKER_ROW = 0
_PRESSURE_SECONDS = 1.5


class Row(ctypes.Structure):
    """A process counts for what it holds or its `ceiling`, whichever is more. It holds `rest` when idle."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("pid", "rest", "ceiling"))
    pid: int
    rest: int
    ceiling: int


class Shortage(Exception):
    """A task needs `size` bytes in all, and cannot have them now."""

    def __init__(self, size: int, purpose: str) -> None:
        super().__init__(size, purpose)
        self.size, self.purpose = size, purpose

    def as_problem(self) -> Problem:
        size = f"about {mebibytes(self.size)} of " if self.size else ""
        detail = f"{self.purpose} needs {size}memory, which other work holds now."
        return Problem(429, f"{detail} Try again shortly.", headers={"Retry-After": "5"})


class Room(NamedTuple):
    """The most that one task could have of a limit, with all else at rest."""

    capacity: int
    limit: int

    def check(self, size: int, purpose: str) -> None:
        if size > self.capacity:
            raise Problem(
                413,
                f"{purpose} needs about {mebibytes(size)} of memory, but the limit of "
                f"{mebibytes(self.limit)} leaves {mebibytes(self.capacity)}. "
                "Send less, or give the service more memory (LOGITD_MEMORY_LIMIT).",
            )


class Ledger:
    """It lies in shared memory, and has no lock that a dying process could keep."""

    def __init__(self, limit: int, api_processes: int = 0) -> None:
        self.limit = limit
        # For bodies in flight, and the many allocations that are too small to be claimed.
        self._margin = 48 * MIB + limit // 12
        self.rows = SPAWN.RawArray(Row, api_row(api_processes))
        self._refused_at = SPAWN.RawValue(ctypes.c_double, -_PRESSURE_SECONDS)
        self._worker_due_at = SPAWN.RawValue(ctypes.c_double, 0.0)

    @property
    def room(self) -> Room:
        return Room(max(0, self.limit - self._margin - sum(row.rest for row in self.rows)), self.limit)

    @property
    def is_short(self) -> bool:
        """Whether a task is waiting, so that idle processes should give back what they can."""
        return time.monotonic() - self._refused_at.value < _PRESSURE_SECONDS

    @property
    def awaits_worker(self) -> bool:
        return bool(time.monotonic() < self._worker_due_at.value)

    def expect_worker(self, seconds: float) -> None:
        """For at most this long from now. A worker that has started sets 0."""
        self._worker_due_at.value = time.monotonic() + seconds

    @property
    def has_claims(self) -> bool:
        return any(row.ceiling > row.rest for row in self.rows)

    @property
    def is_nearly_full(self) -> bool:
        return sum(resident(row.pid) for row in self.rows) > self.limit - self._margin // 2

    def raise_ceiling(self, row: Row, ceiling: int) -> bool:
        """Written before it is checked: of two that race, both may be refused, but never both granted."""
        before, row.ceiling = row.ceiling, ceiling
        if sum(max(each.ceiling, resident(each.pid)) for each in self.rows) <= self.limit - self._margin:
            return True
        row.ceiling, self._refused_at.value = before, time.monotonic()
        return False


def api_row(index: int) -> int:
    """The rows of its helpers follow it."""
    return 1 + index * (1 + HELPERS)


def resident(pid: int) -> int:
    """Mapped files aside, since the system can always take those back."""
    try:
        memory = psutil.Process(pid).memory_info() if pid else None
    except psutil.Error:
        return 0
    return memory.rss - getattr(memory, "shared", 0) if memory else 0


def mebibytes(size: int) -> str:
    return f"{size / MIB:,.0f} MiB"
