"""Versions in memory by ref, so that scoring needs no database and outlasts an outage."""

import asyncio
import threading
from collections import OrderedDict
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

import sqlalchemy as sa

from logitd.database.tables import models
from logitd.models import service
from logitd.models.refs import parse_ref
from logitd.models.version import Version

_CHECK_SECONDS = 0.4


class _Entry(NamedTuple):
    version: Version
    revision: int


class ModelCache:
    def __init__(self, database: sa.Engine, capacity: int) -> None:
        self._database, self._capacity = database, capacity
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        # Refs that may have changed. They are looked up again, but still serve if the database is down.
        self._doubted: set[str] = set()
        self._changes = 0
        self._loaded: WeakValueDictionary[tuple[str, int], Version] = WeakValueDictionary()
        self._lookups: dict[tuple[str, int], asyncio.Future[Version]] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def cached(self, ref: str) -> Version | None:
        """The version, if it can be had without the database."""
        with self._lock:
            if (entry := self._entries.get(ref)) is None or ref in self._doubted:
                return None
            self._entries.move_to_end(ref)
            return entry.version

    async def get(self, ref: str) -> Version:
        """Raises a 404 problem. Requests that miss together share one look-up."""
        if version := self.cached(ref):
            return version
        key = (ref, self._changes)
        if key not in self._lookups:
            self._lookups[key] = asyncio.ensure_future(asyncio.to_thread(self.fetch, ref))
            self._lookups[key].add_done_callback(lambda _: self._lookups.pop(key))
        return await asyncio.shield(self._lookups[key])

    def fetch(self, ref: str) -> Version:
        """`get`, for code that may block."""
        if version := self.cached(ref):
            return version
        changes = self._changes
        try:
            entry = self._look_up(ref)
        except sa.exc.SQLAlchemyError:
            if (doubted := self._entries.get(ref)) is None:
                raise
            entry = doubted
        except Exception:
            self._drop(ref)
            raise
        with self._lock:
            # The exact ref too, since a reply names it and the caller may ask for it next.
            for key in {entry.version.ref, ref} if self._capacity > 1 else {ref}:
                self._entries[key] = entry
                self._entries.move_to_end(key)
                (self._doubted.discard if changes == self._changes else self._doubted.add)(key)
            while len(self._entries) > self._capacity:
                self._doubted.discard(self._entries.popitem(last=False)[0])
        return entry.version

    def doubt(self, name: str) -> None:
        """The name has a new or deleted version, or a moved alias."""
        with self._lock:
            self._changes += 1
            self._doubted.update(ref for ref, entry in self._entries.items() if entry.version.name == name)

    async def keep_fresh(self) -> None:
        """Catch the changes whose signals were lost."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if self._entries:
                with suppress(sa.exc.SQLAlchemyError):
                    await asyncio.to_thread(self._check_revisions)

    def _look_up(self, text: str) -> _Entry:
        ref = parse_ref(text)
        with self._database.connect() as connection:
            number, revision = service.resolve(connection, ref)
            version = self._loaded.get((ref.name, number)) or service.load(connection, ref.name, number)
        self._loaded[ref.name, number] = version
        return _Entry(version, revision)

    def _drop(self, ref: str) -> None:
        with self._lock:
            self._entries.pop(ref, None)
            self._doubted.discard(ref)

    def _check_revisions(self) -> None:
        with self._lock:
            trusted = {
                (e.version.name, e.revision) for ref, e in self._entries.items() if ref not in self._doubted
            }
        query = sa.select(models.c.name, models.c.revision).where(
            models.c.name.in_({name for name, _ in trusted})
        )
        with self._database.connect() as connection:
            current = {(row.name, row.revision) for row in connection.execute(query)}
        for name, _ in trusted - current:
            self.doubt(name)
