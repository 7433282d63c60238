"""Child processes: always spawned, never forked, and never left behind."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar, TypeVarTuple

from logitd.problems import Problem

SPAWN = multiprocessing.get_context("spawn")
_HELPERS = 4

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


def stop_with_parent(stop_signal: signal.Signals) -> None:
    """Have this process signalled when its parent dies, even by kill -9."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), stop_signal)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()


def yield_the_cpu() -> None:
    """Let the API's requests go first. Threads started later inherit this."""
    os.nice(10)


def _start_helper() -> None:
    # A signal to the whole group must not cut short the requests that the API is draining.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    stop_with_parent(signal.SIGKILL)
    yield_the_cpu()


class Helpers:
    """Processes for work that would hold the event loop's GIL, started when first needed."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None

    async def run(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Call a module-level function. Arguments and result are copied: pass big data as a file."""
        pool = self._pool = self._pool or ProcessPoolExecutor(_HELPERS, SPAWN, _start_helper)
        try:
            return await asyncio.wrap_future(pool.submit(function, *arguments))
        except BrokenProcessPool:
            if self._pool is pool:
                self._pool = None
            detail = "The process that was reading this request died, perhaps for lack of memory. Try again."
            raise Problem(503, detail, headers={"Retry-After": "2"}) from None

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
