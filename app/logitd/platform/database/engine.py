"""Connecting, and the one statement that the two databases spell apart."""

import sqlite3

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from logitd.platform.database.postgresql import create_engine as postgresql_engine
from logitd.platform.settings import MIB, Settings

SQLITE_FILE = "logitd.db"


def create_engine(settings: Settings) -> sa.Engine:
    settings.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
    if settings.database_url:
        return postgresql_engine(sa.make_url(settings.database_url.get_secret_value()))
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / SQLITE_FILE)),
        connect_args={"timeout": 30, "isolation_level": "IMMEDIATE"},
        max_overflow=-1,
        hide_parameters=True,
    )
    sa.event.listen(engine, "connect", _configure_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = FULL")
    # Where this is on, deleting a model takes as much free disk as the model did.
    connection.execute("PRAGMA secure_delete = FAST")
    connection.execute(f"PRAGMA journal_size_limit = {8 * MIB}")


def upsert(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that has `on_conflict_do_update`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)
