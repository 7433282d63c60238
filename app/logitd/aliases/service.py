"""Moving an alias is one transaction under the name's lock, with its line of history."""

import time
from contextlib import suppress
from itertools import islice

import sqlalchemy as sa

from logitd.aliases.compatibility import differences
from logitd.aliases.schemas import Alias, Move, PastMove, Rollback
from logitd.http.paging import Page, Paging
from logitd.platform.database.engine import upsert
from logitd.platform.database.tables import AnyRow, alias_moves, aliases
from logitd.platform.problems import Problem
from logitd.registry.refs import LATEST, PRODUCTION, Ref
from logitd.registry.versions import lock_name, no_alias, require_name, resolve
from logitd.services import Services

_RECENT_MOVES = Paging(limit=200, cursor=None)


def move(services: Services, name: str, alias: str, request: Move) -> Alias:
    if alias == LATEST:
        raise Problem(422, "`latest` always means the newest version. Choose another alias.")
    target = services.models.fetch(f"{name}:{request.version}")
    if not request.force:
        # A large model takes seconds to read, for which the name must not be locked.
        with suppress(Problem):
            for version in (services.models.fetch(f"{name}@{alias}"), target):
                services.models.model(version)
    with services.database.begin() as connection:
        current = _lock(connection, name, alias, request)
        if not current and alias != PRODUCTION and alias.lower() in (PRODUCTION, LATEST):
            raise Problem(
                422,
                f"An alias is told by its letter case, so {alias} would not be `{alias.lower()}`: rename it.",
            )
        if current and current != request.version and not request.force:
            serving = services.models.load(connection, name, current)
            if found := list(islice(differences(*map(services.models.model, (serving, target))), 5)):
                said = f"{target.ref} cannot stand in for {serving.ref}: {'; '.join(found)}"
                raise Problem(409, f'{said}. Send "force": true to move {alias} anyway.')
        moved = _point(connection, name, alias, current, request)
    services.signals.send("model", name)
    return moved


def roll_back(services: Services, name: str, alias: str, request: Rollback) -> Alias:
    with services.database.begin() as connection:
        current = _lock(connection, name, alias, request)
        last = history(connection, name, alias, Paging(limit=1, cursor=None)).items[0]
        if last.previous_version is None:
            raise Problem(409, f"{name}@{alias} pointed at no version before its last move.")
        back = Move(version=last.previous_version, note=request.note or "Rolled back", force=last.forced)
        moved = _point(connection, name, alias, current, back)
    services.signals.send("model", name)
    return moved


def delete(services: Services, name: str, alias: str, force: bool) -> None:
    with services.database.begin() as connection:
        if (current := _lock(connection, name, alias, Rollback())) is None:
            raise no_alias(name, alias)
        newest, _ = resolve(connection, Ref(name, None, LATEST))
        if alias == PRODUCTION and newest != current and not force:
            moved = f"Without production, callers of {name} would move from version {current} to {newest}."
            raise Problem(409, f"{moved} Add ?force=true to delete it anyway.")
        connection.execute(aliases.delete().filter_by(name=name, alias=alias))
        record = {"name": name, "alias": alias, "previous_version": current, "forced": force}
        connection.execute(alias_moves.insert().values(**record, moved_at=time.time()))
    services.signals.send("model", name)


def list_aliases(connection: sa.Connection, name: str, paging: Paging) -> Page[Alias]:
    require_name(connection, name)
    query = aliases.select().filter_by(name=name)
    return paging.fetch(
        connection, query, aliases.c.alias, lambda row: _alias(connection, row), descending=False
    )


def history(connection: sa.Connection, name: str, alias: str, paging: Paging) -> Page[PastMove]:
    query = alias_moves.select().filter_by(name=name, alias=alias)
    page = paging.fetch(connection, query, alias_moves.c.id, lambda row: PastMove(**row._asdict()))
    if not page.items and not paging.cursor:
        raise no_alias(name, alias)
    return page


def _lock(connection: sa.Connection, name: str, alias: str, request: Rollback) -> int | None:
    """The version that the alias points at, which cannot now change before the commit."""
    lock_name(connection, name)
    current: int | None = connection.scalar(sa.select(aliases.c.version).filter_by(name=name, alias=alias))
    if request.expected_version not in (None, current or 0):
        now = f"points at version {current}" if current else "does not exist"
        raise Problem(409, f"{name}@{alias} {now}, but expected_version is {request.expected_version}.")
    return current


def _point(connection: sa.Connection, name: str, alias: str, current: int | None, to: Move) -> Alias:
    # A repeated request is no move: it must not become what a rollback undoes.
    if current != to.version:
        resolve(connection, Ref(name, to.version, None))
        key, target = {"name": name, "alias": alias}, {"version": to.version, "updated_at": time.time()}
        insert = upsert(connection, aliases).values(**key, **target)
        connection.execute(insert.on_conflict_do_update(index_elements=list(key), set_=target))
        record = {"version": to.version, "previous_version": current, "note": to.note, "forced": to.force}
        connection.execute(alias_moves.insert().values(**key, **record, moved_at=target["updated_at"]))
    return _alias(connection, connection.execute(aliases.select().filter_by(name=name, alias=alias)).one())


def _alias(connection: sa.Connection, row: AnyRow) -> Alias:
    moves = history(connection, row.name, row.alias, _RECENT_MOVES).items
    return Alias(**row._asdict(), ref=f"{row.name}:{row.version}", history=moves)
