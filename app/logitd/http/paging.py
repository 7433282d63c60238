"""Lists, a page at a time. A cursor is the key of the last item on the page before."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import Depends, Query
from pydantic import BaseModel

from logitd.platform.database.tables import AnyRow
from logitd.platform.problems import Problem


class Page[T](BaseModel):
    items: list[T]
    next: str | None


@dataclass(frozen=True)
class Paging:
    limit: int
    cursor: str | None

    @property
    def number(self) -> int:
        """The cursor of a list that is keyed by a number, or 0 at its start."""
        if self.cursor and not (self.cursor.isdecimal() and len(self.cursor) <= 9):
            raise Problem(422, "cursor must be the `next` of the page before.")
        return int(self.cursor or 0)

    def fetch[T](
        self,
        connection: sa.Connection,
        query: sa.Select[*tuple[Any, ...]],
        key: sa.Column[Any],
        item: Callable[[AnyRow], T],
        descending: bool = True,
    ) -> Page[T]:
        if self.cursor:
            after = self.number if isinstance(key.type, sa.Integer) else self.cursor
            query = query.where(key < after if descending else key > after)
        rows = connection.execute(
            query.order_by(key.desc() if descending else key).limit(self.limit + 1)
        ).all()
        last = str(getattr(rows[self.limit - 1], key.name)) if len(rows) > self.limit else None
        return Page(items=[item(row) for row in rows[: self.limit]], next=last)


async def _paging(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[
        str | None, Query(pattern="^[A-Za-z0-9_.-]{0,128}$", description="The `next` of the page before.")
    ] = None,
) -> Paging:
    return Paging(limit, cursor)


PagingDep = Annotated[Paging, Depends(_paging)]
