"""Brings the database up to this release. Processes that start together take turns."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import alembic.command
import alembic.config
import alembic.util
import sqlalchemy as sa
from dbos import DBOS

from logitd.platform.database.disk import allow_shrinking
from logitd.platform.database.postgresql import allowing

_ADVISORY_LOCK = int.from_bytes(b"logitd")


class NewerDatabaseError(Exception):
    """A later release has migrated the database."""


def migrate(engine: sa.Engine) -> None:
    config = alembic.config.Config()
    config.set_main_option("script_location", "logitd.platform.database:migrations")
    with _exclusive(engine), allowing(seconds=3600), engine.begin() as connection:
        DBOS.migrate(engine.url.render_as_string(hide_password=False))
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            # The driver would commit each CREATE by itself, and a crash would leave half a schema.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        config.attributes["connection"] = connection
        try:
            alembic.command.upgrade(config, "head")
        except alembic.util.CommandError as error:
            message = "A later release of logitd wrote this database: upgrade, or restore a backup."
            raise NewerDatabaseError(message) from error


@contextmanager
def _exclusive(engine: sa.Engine) -> Iterator[None]:
    if engine.dialect.name == "sqlite":
        with Path(f"{engine.url.database}.lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            allow_shrinking(engine)
            yield
        return
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        # Waiting inside a statement would deadlock with the holder's CREATE INDEX CONCURRENTLY.
        while not connection.scalar(sa.select(sa.func.pg_try_advisory_lock(_ADVISORY_LOCK))):
            time.sleep(0.1)
        try:
            yield
        finally:
            connection.execute(sa.select(sa.func.pg_advisory_unlock(_ADVISORY_LOCK)))
