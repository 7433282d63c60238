"""Versions in memory by ref, so that scoring needs no database and outlasts an outage."""

import asyncio
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import sqlalchemy as sa
from starlette.concurrency import run_in_threadpool

from logitd.platform.backend import Backend
from logitd.platform.database.tables import models
from logitd.platform.problems import Problem
from logitd.platform.processes.budget import Budget, give_back, patience, when_there_is_room
from logitd.platform.processes.ledger import Shortage
from logitd.registry import versions
from logitd.registry.document import BYTES_IN_MEMORY, Document
from logitd.registry.refs import parse_ref
from logitd.registry.version import Version, model_of
from logitfit.model.records import Model

_CHECK_SECONDS = 0.4
_STALLED_SECONDS = 2
_IN_USE_SECONDS = 5


@dataclass
class _Entry:
    version: Version
    revision: int
    # The ref may have changed. It is looked up again, but still serves if the database is down.
    doubted: bool
    used_at: float


class ModelCache:
    def __init__(self, backend: Backend, budget: Budget) -> None:
        self._backend, self._budget = backend, budget
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._changes = 0
        self._loaded: WeakValueDictionary[str, Version] = WeakValueDictionary()
        self._lookups: dict[tuple[str, int], asyncio.Future[Version]] = {}
        self._lock = threading.Lock()
        self._asked_at = math.inf
        # Large models are read one at a time, so each is read once and none takes scoring's threads.
        self._reader, self._checker = ThreadPoolExecutor(1, "models"), ThreadPoolExecutor(1, "refs")

    def __len__(self) -> int:
        return len(self._entries)

    def cached(self, ref: str) -> Version | None:
        """The version, if it can be had without the database."""
        with self._lock:
            if (entry := self._entries.get(ref)) is None:
                return None
            self._entries.move_to_end(ref)
            entry.used_at = time.monotonic()
            return None if entry.doubted else entry.version

    async def get(self, ref: str) -> Version:
        """Raises a 404 problem. Requests that miss together share one look-up."""
        if version := self.cached(ref):
            return version
        key = (ref, self._changes)
        if (lookup := self._lookups.get(key)) is None:
            lookup = self._lookups[key] = asyncio.ensure_future(run_in_threadpool(self.fetch, ref))
            lookup.add_done_callback(lambda _: self._lookups.pop(key).exception())
        while not lookup.done():
            if time.monotonic() - self._asked_at > _STALLED_SECONDS and (version := self._last_known(ref)):
                return version
            await asyncio.wait([lookup], timeout=_CHECK_SECONDS)
        return lookup.result()

    def fetch(self, ref: str) -> Version:
        """`get`, for code that may block."""
        try:
            return self.cached(ref) or self._look_up(ref)
        except sa.exc.SQLAlchemyError:
            if version := self._last_known(ref):
                return version
            raise

    def load(self, connection: sa.Connection, name: str, number: int) -> Version:
        """A version that is known to exist, for a caller that already holds a connection."""
        if version := self._loaded.get(f"{name}:{number}"):
            return version
        load = partial(versions.load, connection, self._backend.storage, name, number)
        return self._loaded.setdefault(f"{name}:{number}", self._budget.run(load, patience()))

    async def derived[T](self, version: Version, build: Callable[[Version], T]) -> T:
        """`version.derived(build)`, off the event loop if the model is large."""
        if version.has(build) or version.document.is_small:
            return version.derived(build)

        def attempt(needs: Shortage) -> asyncio.Future[T]:
            return asyncio.wrap_future(self._reader.submit(self._derive, version, build, needs))

        return await when_there_is_room(self._budget.ledger, attempt)

    def model(self, version: Version) -> Model:
        """For code that may block."""
        if version.has(model_of) or version.document.is_small:
            return version.derived(model_of)
        return asyncio.run(self.derived(version, model_of))

    def doubt(self, name: str) -> None:
        """The name has a new or deleted version, or a moved alias."""
        with self._lock:
            self._changes += 1
            for entry in self._entries.values():
                entry.doubted |= entry.version.name == name

    async def unload_large(self) -> None:
        """They are read again from their files, and so still need no database."""
        with self._lock:
            idle = time.monotonic() - _IN_USE_SECONDS
            in_use = {entry.version for entry in self._entries.values() if entry.used_at > idle}
        if unloaded := [version.unload() for version in self._large() if version not in in_use]:
            await asyncio.to_thread(unloaded.clear)
            await asyncio.to_thread(give_back)

    def _large(self) -> list[Version]:
        loaded = (reference() for reference in self._loaded.valuerefs())
        return [version for version in loaded if version and _can_be_read_again(version.document)]

    async def keep_fresh(self) -> None:
        """Settle doubts before a request has to, and catch the changes whose signals were lost."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if self._entries or self._asked_at < math.inf:
                with suppress(Exception):
                    await asyncio.wrap_future(self._checker.submit(self._refresh))

    def _derive[T](self, version: Version, build: Callable[[Version], T], needs: Shortage) -> T:
        with self._budget.claim(0 if version.has(build) else needs.size, needs.purpose):
            derived = version.derived(build)
        self._trim()
        return derived

    def _last_known(self, ref: str) -> Version | None:
        with self._lock:
            if entry := self._entries.get(ref):
                # Spare later requests the wait. The check of revisions corrects it after the outage.
                entry.doubted = False
                return entry.version
        return self._loaded.get(ref)

    def _look_up(self, text: str) -> Version:
        ref, changes = parse_ref(text), self._changes
        try:
            with self._backend.database.connect() as connection:
                number, revision = versions.resolve(connection, ref)
                version = self.load(connection, ref.name, number)
        except Problem:
            with self._lock:
                self._entries.pop(text, None)
            raise
        with self._lock:
            self._entries[text] = _Entry(version, revision, changes != self._changes, time.monotonic())
        self._trim()
        return version

    def _trim(self) -> None:
        evicted = []  # Freed once the lock is let go.
        with self._lock:
            while len(self._entries) > 1 and self._is_over_full():
                evicted.append(self._entries.popitem(last=False))

    def _is_over_full(self) -> bool:
        documents = [version.document for version in {entry.version for entry in self._entries.values()}]
        settings = self._backend.settings
        return (
            len(self._entries) > settings.max_cached_models
            or sum(each.size for each in documents) > settings.max_cached_model_bytes
            or sum(each.bytes_read for each in documents) * BYTES_IN_MEMORY > settings.memory_limit // 4
        )

    def _refresh(self) -> None:
        with self._lock:
            entries = dict(self._entries)
        names = {entry.version.name for entry in entries.values()}
        self._asked_at = min(self._asked_at, time.monotonic())
        with self._backend.database.connect() as connection:
            rows = connection.execute(models.select().where(models.c.name.in_(names)))
            revisions = {row.name: row.revision for row in rows}
        self._asked_at = math.inf
        with self._lock:
            for entry in entries.values():
                entry.doubted |= entry.revision != revisions.get(entry.version.name)
        for ref in [ref for ref, entry in entries.items() if entry.doubted]:
            with suppress(Problem):
                self._look_up(ref)


def _can_be_read_again(document: Document) -> bool:
    return isinstance(document.content, Path) and document.bytes_read > 0
