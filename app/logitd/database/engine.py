"""Connecting, and the one statement that the two databases spell apart."""

import sqlite3

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from logitd.settings import Settings

SQLITE_FILE = "logitd.db"


def create_engine(settings: Settings) -> sa.Engine:
    settings.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
    if settings.database_url is None:
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / SQLITE_FILE)),
            connect_args={"timeout": 30, "isolation_level": "IMMEDIATE"},
            max_overflow=-1,
            hide_parameters=True,
        )
        sa.event.listen(engine, "connect", _configure_sqlite)
        return engine
    engine = sa.create_engine(
        sa.make_url(settings.database_url.get_secret_value()).set(drivername="postgresql+psycopg"),
        connect_args={"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 20_000},
        pool_pre_ping=True,
        pool_timeout=10,
        hide_parameters=True,
    )
    sa.event.listen(engine, "connect", _configure_postgresql)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA synchronous = FULL")


def _configure_postgresql(connection: sa.engine.interfaces.DBAPIConnection, _: object) -> None:
    # A process that freezes inside a transaction must not hold its locks for ever.
    connection.cursor().execute("SET idle_in_transaction_session_timeout = '30s'")
    connection.commit()


def upsert(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that has `on_conflict_do_update`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)
