"""The worker's compiled programs: all on the disk ahead of the first job, and few of them in memory."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa
import structlog

from logitd.platform.processes.budget import Budget, give_back
from logitd.platform.processes.ledger import Shortage, resident
from logitd.platform.settings import MIB
from logitfit.data import Examples
from logitfit.engine import memory, programs
from logitfit.fit.warmup import FIRST_NEEDED, all_programs
from logitfit.training import train

_TERMS_KEPT_READY = 128
_PAUSE_SECONDS = 0.1
_COMPILING_BYTES = 40 * MIB
# Tracing holds the GIL and compiling does not, so two threads overlap them.
_THREADS = 2

log = structlog.get_logger()


def most_when_idle(budget: Budget) -> int:
    return budget.ledger.limit // 4


def give_all_back() -> int:
    """Returns what the process still holds."""
    give_back()
    memory.release()
    return resident(os.getpid())


def warm_up(budget: Budget, is_busy: Callable[[], bool]) -> None:
    def prepare(index: int, load: Callable[[], object]) -> None:
        # A first job needs the first few too, so only the rest make way for it.
        while index >= FIRST_NEEDED and is_busy():
            time.sleep(_PAUSE_SECONDS)
        if index < FIRST_NEEDED or programs.are_saved():
            with suppress(Shortage), budget.claim(_COMPILING_BYTES, "Compiling"):
                load()
        if index >= FIRST_NEEDED and resident(os.getpid()) > most_when_idle(budget):
            programs.forget()
            give_all_back()

    loads, compiled_before = list(all_programs()), programs.compile_count()
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(prepare, range(len(loads)), loads))
    if programs.are_saved():
        # A program takes half the memory once it has been through the disk.
        programs.forget()
    give_all_back()
    for load in all_programs(_TERMS_KEPT_READY):
        load()
    # Arrow and SciPy set themselves up at their first use.
    with suppress(Shortage), budget.claim():
        train(Examples(pa.table({"x": [1, 2, None, 4] * 9, "c": list("abc") * 12}), [0, 1, 1] * 12))
    give_all_back()
    log.info("warmed up", compiled=programs.compile_count() - compiled_before)
