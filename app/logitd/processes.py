"""Child processes: always spawned, never forked, and never left behind."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import TypeVar, TypeVarTuple

import structlog

from logitd.logs import configure_logs
from logitd.problems import Problem, as_problem
from logitd.settings import Settings

SPAWN = multiprocessing.get_context("spawn")
_HELPERS = 4
_RESTART_SECONDS = 0.5

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

log = structlog.get_logger()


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


class Supervised:
    """A child process that is started again whenever it dies."""

    def __init__(self, target: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
        self._new_process = partial(SPAWN.Process, target=target, args=arguments, name=target.__name__)
        self._stopping, self._lock = threading.Event(), threading.Lock()
        self._process = self._new_process()
        self._process.start()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def _watch(self) -> None:
        while True:
            self._process.join()
            if self._stopping.wait(_RESTART_SECONDS):
                return
            log.warning("restarting a process", process=self._process.name, exit_code=self._process.exitcode)
            with self._lock:
                if self._stopping.is_set():
                    return
                self._process = self._new_process()
                self._process.start()

    def ask_to_stop(self) -> None:
        with self._lock:
            self._stopping.set()
            self._process.terminate()

    def wait(self, seconds: float) -> None:
        self._watcher.join(seconds)
        self._process.kill()


def _start_helper(settings: Settings) -> None:
    configure_logs(settings)
    # A signal to the whole group must not cut short the requests that the API is draining.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    stop_with_parent(signal.SIGKILL)
    yield_the_cpu()


def _call(function: Callable[[], T]) -> T:
    """A problem crosses back to the API whole and small, which other libraries' errors may not."""
    try:
        return function()
    except Exception as error:
        if (problem := as_problem(error)) is None:
            log.error("helper failed", exc_info=error)
            raise
        raise problem from None


class Helpers:
    """Processes for work that would hold the event loop's GIL, started when first needed."""

    def __init__(self, settings: Settings) -> None:
        self._new_pool = partial(ProcessPoolExecutor, _HELPERS, SPAWN, _start_helper, (settings,))
        self._pool: ProcessPoolExecutor | None = None

    async def run(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Call a module-level function. Arguments and result are copied: pass big data as a file."""
        pool = self._pool = self._pool or self._new_pool()
        try:
            return await asyncio.wrap_future(pool.submit(_call, partial(function, *arguments)))
        except BrokenProcessPool:
            if self._pool is pool:
                self._pool = None
            detail = "The process that was reading this request died, perhaps for lack of memory. Try again."
            raise Problem(503, detail, headers={"Retry-After": "2"}) from None

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
