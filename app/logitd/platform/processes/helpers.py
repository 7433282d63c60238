"""Where the API's heavy work goes: processes of its own, which cannot hold the event loop's GIL."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from typing import IO

from logitd.platform.processes.budget import UNCLAIMED_BYTES, when_there_is_room
from logitd.platform.processes.helper import IDLE_BYTES, Helper, Output
from logitd.platform.processes.ledger import HELPERS, Ledger, Shortage, resident
from logitd.platform.settings import Settings
from logitfit.base.memory import accounted

_IDLE_SECONDS = 10
_ABANDON_SECONDS = 0.1


class TooHeavy(Exception):
    """A short request holds more work than the API's own process should do."""


def lightly[T](work: Callable[[], T]) -> T:
    """Raises TooHeavy before any large step."""
    with accounted(_refuse_large):
        return work()


def _refuse_large(size: int, purpose: str) -> None:
    if size > UNCLAIMED_BYTES:
        raise TooHeavy


class Helpers:
    """Used on the event loop only. Tasks and results are pickled: pass big data as a file."""

    def __init__(self, settings: Settings, ledger: Ledger, first_row: int) -> None:
        self._ledger = ledger
        self._all = [Helper(settings, ledger, first_row + index) for index in range(HELPERS)]
        # There is always room for the first, so that no fit can shut out a small file to be scored.
        self._all[0].row.rest = self._all[0].row.ceiling = IDLE_BYTES
        self._busy: set[Helper] = set()
        self._threads = ThreadPoolExecutor(HELPERS, "helper")
        self._turns, self._long_turns = asyncio.Semaphore(HELPERS), asyncio.Semaphore(HELPERS - 1)

    async def run[T](self, task: Callable[[], T], try_here: bool = False) -> T:
        """With `try_here` it starts in a thread, and again in a helper if it proves too heavy."""
        if try_here:
            with suppress(TooHeavy):
                return await asyncio.to_thread(lightly, task)
        result, _ = await self.write(partial(_with_no_output, task))
        return result

    async def write[T](self, task: Callable[[IO[bytes]], T], is_short: bool = False) -> tuple[T, Output]:
        """The task's result and output. One helper is kept for tasks that are likely to be short."""

        async def in_turn(needs: Shortage) -> tuple[T, Output]:
            async with nullcontext() if is_short else self._long_turns:
                return await self._attempt(task, needs)

        return await when_there_is_room(self._ledger, in_turn)

    def retire_idle(self) -> None:
        """The first stays, unless it has grown."""
        for helper in self._all:
            if helper in self._busy or not helper.is_running:
                continue
            is_spare = helper is not self._all[0] or resident(helper.row.pid) > IDLE_BYTES + UNCLAIMED_BYTES
            if is_spare and (self._ledger.is_short or time.monotonic() - helper.used_at > _IDLE_SECONDS):
                helper.stop()

    def close(self) -> None:
        for helper in self._all:
            helper.stop()

    async def _attempt[T](self, task: Callable[[IO[bytes]], T], needs: Shortage) -> tuple[T, Output]:
        await self._turns.acquire()
        idle = [helper for helper in self._all if helper not in self._busy]
        helper = next((each for each in idle if each.is_running), idle[0])
        if needs.size or not (helper.is_running or helper.row.rest):
            ceiling = max(IDLE_BYTES, resident(helper.row.pid)) + needs.size
            if not self._ledger.raise_ceiling(helper.row, ceiling):
                self._turns.release()
                self.retire_idle()
                raise needs
        self._busy.add(helper)
        call = asyncio.get_running_loop().run_in_executor(self._threads, helper.call, task)
        call.add_done_callback(partial(self._free, helper))
        try:
            await asyncio.wait([call])  # A shield would log the error of a call that was abandoned.
            return call.result()
        finally:
            _abandon(helper, call)

    def _free[T](self, helper: Helper, call: asyncio.Future[tuple[T, Output]]) -> None:
        call.exception()  # Read, in case its request is gone.
        helper.row.ceiling = helper.row.rest
        self._busy.remove(helper)
        self._turns.release()


def _abandon[T](helper: Helper, call: asyncio.Future[T]) -> None:
    if not call.done():
        helper.abandon()
        call.get_loop().call_later(_ABANDON_SECONDS, _abandon, helper, call)


def _with_no_output[T](task: Callable[[], T], output: IO[bytes]) -> T:
    return task()
