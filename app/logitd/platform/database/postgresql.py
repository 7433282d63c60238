"""Connections to PostgreSQL on which no call waits for ever."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import psycopg
import sqlalchemy as sa

from logitd.platform.breaker import Breaker

READ_ONLY = "25006"
_OPTIONS: dict[str, Any] = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 20_000}
_deadline = ContextVar("deadline", default=10.0)


class Connection(psycopg.Connection[Any]):
    """A frozen server's kernel still answers, so neither TCP's timeouts nor the server's own would fire."""

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, _deadline.get() if timeout is None else timeout)
        except psycopg.OperationalError as error:
            if timeout is None and error.sqlstate is None:
                self.close()
            raise


@contextmanager
def allowing(seconds: float) -> Iterator[None]:
    """More time for each statement, for those that are long by nature."""
    token = _deadline.set(_deadline.get() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def connect(url: sa.URL, **options: Any) -> Connection:
    address = url.set(drivername="postgresql").render_as_string(hide_password=False)
    return Connection.connect(address, **_OPTIONS, **options)


def create_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args=_OPTIONS,
        pool_pre_ping=True,
        pool_timeout=10,
        hide_parameters=True,
    )
    breaker = Breaker(psycopg.OperationalError, psycopg.errors.ConnectionTimeout)

    @sa.event.listens_for(engine, "do_connect")
    def connect_with_deadlines(_: object, __: object, arguments: Any, options: Any) -> Connection:
        with breaker.guard():
            connection = Connection.connect(*arguments, **options)
            # A process that freezes inside a transaction must not hold its locks for ever.
            connection.execute("SET idle_in_transaction_session_timeout = '30s'")
            connection.commit()
        return connection

    @sa.event.listens_for(engine, "handle_error")
    def leave_a_demoted_server(context: sa.engine.ExceptionContext) -> None:
        """In a failover, a new connection may reach the new primary."""
        if getattr(context.original_exception, "sqlstate", None) == READ_ONLY:
            context.is_disconnect = True

    return engine
