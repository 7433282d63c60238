"""Totals that every process adds to."""

import sqlalchemy as sa

from logitd.platform.database.engine import upsert
from logitd.platform.database.tables import counters


def increase(connection: sa.Connection, name: str, amount: int = 1) -> None:
    first = upsert(connection, counters).values(name=name, value=amount)
    later = {"value": counters.c.value + amount}
    connection.execute(first.on_conflict_do_update(index_elements=["name"], set_=later))
