"""Versions in memory by ref, so that scoring needs no database and outlasts an outage."""

import asyncio
import threading
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakValueDictionary

import sqlalchemy as sa

from logitd.database.tables import models
from logitd.models import service
from logitd.models.refs import parse_ref
from logitd.models.version import Version
from logitd.problems import Problem

_CHECK_SECONDS = 0.4


@dataclass
class _Entry:
    version: Version
    revision: int
    # The ref may have changed. It is looked up again, but still serves if the database is down.
    doubted: bool


class ModelCache:
    def __init__(self, database: sa.Engine, most_refs: int, most_bytes: int) -> None:
        self._database, self._most_refs, self._most_bytes = database, most_refs, most_bytes
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._changes = 0
        self._loaded: WeakValueDictionary[str, Version] = WeakValueDictionary()
        self._lookups: dict[tuple[str, int], asyncio.Future[Version]] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def cached(self, ref: str) -> Version | None:
        """The version, if it can be had without the database."""
        with self._lock:
            if (entry := self._entries.get(ref)) is None:
                return None
            self._entries.move_to_end(ref)
            return None if entry.doubted else entry.version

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
        try:
            return self.cached(ref) or self._look_up(ref)
        except sa.exc.SQLAlchemyError:
            with self._lock:
                if entry := self._entries.get(ref):
                    # Spare later requests the wait. The check of revisions corrects it after the outage.
                    entry.doubted = False
                    return entry.version
            if version := self._loaded.get(ref):
                return version
            raise

    def load(self, connection: sa.Connection, name: str, number: int) -> Version:
        """A version that is known to exist, for a caller that already holds a connection."""
        return self._loaded.get(f"{name}:{number}") or service.load(connection, name, number)

    def doubt(self, name: str) -> None:
        """The name has a new or deleted version, or a moved alias."""
        with self._lock:
            self._changes += 1
            for entry in self._entries.values():
                entry.doubted |= entry.version.name == name

    async def keep_fresh(self) -> None:
        """Settle doubts before a request has to, and catch the changes whose signals were lost."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            if self._entries:
                with suppress(Exception):
                    await asyncio.to_thread(self._refresh)

    def _look_up(self, text: str) -> Version:
        ref, changes = parse_ref(text), self._changes
        try:
            with self._database.connect() as connection:
                number, revision = service.resolve(connection, ref)
                version = self.load(connection, ref.name, number)
        except Problem:
            with self._lock:
                self._entries.pop(text, None)
            raise
        with self._lock:
            self._loaded[version.ref] = version
            self._entries[text] = _Entry(version, revision, doubted=changes != self._changes)
            while len(self._entries) > 1 and self._is_too_full():
                self._entries.popitem(last=False)
        return version

    def _is_too_full(self) -> bool:
        versions = {entry.version for entry in self._entries.values()}
        size = sum(version.stored_bytes for version in versions)
        return len(self._entries) > self._most_refs or size > self._most_bytes

    def _refresh(self) -> None:
        with self._lock:
            entries = dict(self._entries)
        names = {entry.version.name for entry in entries.values()}
        with self._database.connect() as connection:
            rows = connection.execute(models.select().where(models.c.name.in_(names)))
            revisions = {row.name: row.revision for row in rows}
        with self._lock:
            for entry in entries.values():
                entry.doubted |= entry.revision != revisions.get(entry.version.name)
        for ref in [ref for ref, entry in entries.items() if entry.doubted]:
            with suppress(Problem):
                self._look_up(ref)
