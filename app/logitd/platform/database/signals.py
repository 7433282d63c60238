"""Tells every process at once that something changed. A signal may be lost, so listeners also poll."""

import os
import select
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import psycopg
import sqlalchemy as sa

from logitd.platform.database.postgresql import connect
from logitd.platform.database.tables import new_id

_CHANNEL = "logitd"
_PATIENCE_SECONDS = 1.0

Handler = Callable[[str], None]


class Signals:
    """NOTIFY on PostgreSQL. With SQLite, a named pipe for each listener, in a folder that they share."""

    def __init__(self, engine: sa.Engine, folder: Path) -> None:
        self._engine, self._folder = engine, folder
        self._handlers: dict[str, Handler] = {}
        self._closed = threading.Event()

    def send(self, topic: str, subject: str) -> None:
        """Call after the commit. This process's own handler has run by the time that it returns."""
        line = f"{topic} {subject}"
        self._deliver(line)
        if self._engine.dialect.name == "sqlite":
            self._write_pipes(line)
            return
        with suppress(sa.exc.SQLAlchemyError), self._engine.begin() as connection:
            connection.execute(sa.select(sa.func.pg_notify(_CHANNEL, line)))

    def listen(self, **handlers: Handler) -> None:
        """From now on, call each topic's handler with the subject, on some other thread."""
        self._handlers = handlers
        threading.Thread(target=self._receive, name="signals", daemon=True).start()

    def close(self) -> None:
        self._handlers = {}
        self._closed.set()

    def _deliver(self, line: str) -> None:
        topic, _, subject = line.partition(" ")
        if handler := self._handlers.get(topic):
            handler(subject)

    def _receive(self) -> None:
        lines = self._read_pipe if self._engine.dialect.name == "sqlite" else self._read_notifications
        while not self._closed.is_set():
            with suppress(OSError, psycopg.Error):
                for line in lines():
                    self._deliver(line)
            self._closed.wait(_PATIENCE_SECONDS)

    def _read_notifications(self) -> Iterator[str]:
        with connect(self._engine.url, autocommit=True) as connection:
            connection.execute(f"LISTEN {_CHANNEL}")
            while not self._closed.is_set():
                yield from (notice.payload for notice in connection.notifies(timeout=_PATIENCE_SECONDS))

    def _read_pipe(self) -> Iterator[str]:
        self._folder.mkdir(parents=True, exist_ok=True)
        # Senders delete a pipe that has no reader, so it takes its public name only once it is open.
        hidden = self._folder / new_id()
        os.mkfifo(hidden, 0o600)
        with hidden.open("r+b", buffering=0) as pipe:
            hidden.rename(hidden.with_suffix(".pipe"))
            while not self._closed.is_set():
                if select.select([pipe], [], [], _PATIENCE_SECONDS)[0]:
                    yield from pipe.read(2**16).decode().splitlines()

    def _write_pipes(self, line: str) -> None:
        for path in self._folder.glob("*.pipe"):
            try:
                pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
            except OSError:
                path.unlink(missing_ok=True)
                continue
            with suppress(OSError):
                os.write(pipe, f"{line}\n".encode())
            os.close(pipe)
