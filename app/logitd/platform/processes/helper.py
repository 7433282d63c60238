"""A process that does one task at a time for the API, and the API's end of the line to it."""

import math
import os
import pickle
import signal
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import recv_handle, send_handle
from typing import IO, Any

import structlog

from logitd.platform.logs import configure_logs
from logitd.platform.problems import Problem, as_problem
from logitd.platform.processes.budget import UNCLAIMED_BYTES, Budget, give_back
from logitd.platform.processes.children import SPAWN, stop_with_parent, yield_the_cpu
from logitd.platform.processes.ledger import Ledger, Row, Shortage, mebibytes, resident
from logitd.platform.settings import MIB, Settings

IDLE_BYTES = 128 * MIB
_OUTPUT_IN_MEMORY = MIB
_WATCH_SECONDS = 0.02
# A new helper takes longer to start than this, so an abandoned task is given the chance to finish.
_GRACE_SECONDS = 0.5

Call = Callable[[IO[bytes]], Any]
Output = bytes | IO[bytes]

log = structlog.get_logger()


class Helper:
    """Started when first needed. One thread at a time may use it."""

    def __init__(self, settings: Settings, ledger: Ledger, row: int) -> None:
        self._arguments, self._ledger = (settings, ledger, row), ledger
        self.row: Row = ledger.rows[row]
        self.row.pid = self.row.ceiling = 0
        self._process: BaseProcess | None = None
        self.used_at, self._given_at, self._is_killed = 0.0, math.inf, False

    @property
    def is_running(self) -> bool:
        return self._process is not None and not self._is_killed and self._process.is_alive()

    def call(self, task: Call) -> tuple[Any, Output]:
        """What the task returned, and what it wrote."""
        try:
            if not self.is_running:
                self._start()
            self._given_at = time.monotonic()
            self._line.send(task)
            self._watch()
            result, output = self._line.recv()
            output = os.fdopen(recv_handle(self._line), "rb") if output is None else output
        except EOFError, ConnectionError:
            self.stop()
            detail = "The process that was working on this request died. Try again."
            raise Problem(503, detail, headers={"Retry-After": "2"}) from None
        finally:
            self.used_at, self._given_at = time.monotonic(), math.inf
        if isinstance(result, Exception):
            raise result
        return pickle.loads(result), output

    def abandon(self) -> None:
        """From any thread: makes `call` fail, if its task has had a fair chance to finish."""
        if (process := self._process) and time.monotonic() - self._given_at > _GRACE_SECONDS:
            self._is_killed = True
            process.kill()

    def stop(self) -> None:
        if process := self._process:
            self._process, self.row.pid = None, 0
            process.kill()
            process.join()
            self._line.close()

    def _start(self) -> None:
        self.stop()
        self._line, theirs = SPAWN.Pipe()
        with theirs:
            process = SPAWN.Process(target=_serve, args=(theirs, *self._arguments), name="helper")
            process.start()
        self._process, self.row.pid, self._is_killed = process, process.pid or 0, False
        self._line.recv()

    def _watch(self) -> None:
        while not self._line.poll(_WATCH_SECONDS):
            # Claims rest on estimates. A task that outgrows its own is stopped before the system has to.
            held = resident(self.row.pid)
            if held > max(self.row.ceiling, IDLE_BYTES) + UNCLAIMED_BYTES and self._ledger.is_nearly_full:
                self.stop()
                raise Shortage(held * 5 // 4 - IDLE_BYTES, "This request")


def _serve(line: Connection, settings: Settings, ledger: Ledger, row: int) -> None:
    configure_logs(settings)
    # A signal to the whole group must not cut short the requests that the API is draining.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    stop_with_parent(signal.SIGKILL)
    yield_the_cpu()
    tempfile.tempdir = str(settings.scratch_dir)
    budget = Budget(ledger, row)
    line.send("ready")
    while True:
        try:
            message = line.recv_bytes()
        except EOFError, ConnectionError:
            return
        _answer(line, message, budget)
        if resident(os.getpid()) > IDLE_BYTES + UNCLAIMED_BYTES and not line.poll(_GRACE_SECONDS):
            give_back()


def _answer(line: Connection, message: bytes, budget: Budget) -> None:
    with tempfile.SpooledTemporaryFile(_OUTPUT_IN_MEMORY) as output:
        try:
            # Unpickling a task may load a model, so it too is within the claim.
            with budget.claim():
                result = pickle.dumps(pickle.loads(message)(output))
            # The API's copies of it come out of the ledger's margin.
            if len(result) > (most := budget.ledger.limit // 48):
                detail = f"The request's options or column names take over {mebibytes(most)} of memory."
                raise Problem(413, f"{detail} Send less, or raise LOGITD_MEMORY_LIMIT.")
            size = output.tell()
            output.seek(0)
        except Exception as error:
            line.send((_portable(error), b""))
            return
        line.send((result, output.read() if size <= _OUTPUT_IN_MEMORY else None))
        if size > _OUTPUT_IN_MEMORY:
            # A file with no name is gone once both sides close it, whichever of them dies.
            send_handle(line, output.fileno(), os.getppid())


def _portable(error: Exception) -> Exception:
    """Other libraries' errors may not cross back whole and small."""
    if isinstance(error, Shortage):
        return error
    if problem := as_problem(error):
        return problem
    log.error("helper failed", exc_info=error)
    return RuntimeError("A helper failed.")
