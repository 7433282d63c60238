"""Child processes: always spawned, never forked, and never left behind."""

import ctypes
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from functools import partial

import structlog

SPAWN = multiprocessing.get_context("spawn")
_TICK_SECONDS = 0.5
_START_SECONDS = 120
_M_ARENA_MAX, _BYTES_A_HEAP = -8, 2**31


log = structlog.get_logger()


def stop_with_parent(stop_signal: signal.Signals) -> None:
    """Have this process signalled when its parent dies, even by kill -9."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), stop_signal)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()


def yield_the_cpu() -> None:
    """Let the API's requests go first, and still get half a fair share of a busy machine."""
    os.nice(3)


def limit_heaps(memory_limit: int) -> None:
    """For this process and its children. glibc gives threads heaps of their own, and each may keep 64 MiB."""
    os.environ.setdefault("MALLOC_ARENA_MAX", str(heaps := max(1, memory_limit // _BYTES_A_HEAP)))
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_ARENA_MAX, heaps)


class Supervised:
    """A child process that is started again whenever it dies, or is frozen for `patience` seconds."""

    def __init__[*Arguments](
        self, patience: float, target: Callable[[*Arguments], None], *arguments: *Arguments
    ) -> None:
        self._patience, self._beats = patience, SPAWN.RawValue(ctypes.c_int64)
        self._new_process = partial(
            SPAWN.Process, target=_beating, args=(self._beats, target, *arguments), name=target.__name__
        )
        self._stopping, self._lock = threading.Event(), threading.Lock()
        self._process = self._new_process()
        self._process.start()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def _watch(self) -> None:
        while True:
            self._outlive()
            if self._stopping.wait(_TICK_SECONDS):
                return
            log.warning("restarting a process", process=self._process.name, exit_code=self._process.exitcode)
            with self._lock:
                if self._stopping.is_set():
                    return
                self._beats.value = 0
                self._process = self._new_process()
                self._process.start()

    def _outlive(self) -> None:
        # Silence is counted in ticks, so a pause of the whole machine is not held against the child.
        beats, silence = 0, 0.0
        while self._process.is_alive():
            self._process.join(_TICK_SECONDS)
            silence = silence + _TICK_SECONDS if beats == self._beats.value else 0.0
            beats = self._beats.value
            if silence > (self._patience if beats else _START_SECONDS):
                log.warning("ending a frozen process", process=self._process.name)
                self._process.kill()

    def ask_to_stop(self) -> None:
        with self._lock:
            self._stopping.set()
            self._process.terminate()

    def wait(self, seconds: float) -> None:
        self._watcher.join(seconds)
        self._process.kill()


def _beating[*Arguments](
    beats: ctypes.c_int64, target: Callable[[*Arguments], None], *arguments: *Arguments
) -> None:
    def beat() -> None:
        while True:
            beats.value += 1
            time.sleep(_TICK_SECONDS / 2)

    threading.Thread(target=beat, name="beat", daemon=True).start()
    target(*arguments)
