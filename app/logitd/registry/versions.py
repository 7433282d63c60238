"""Adding, finding and deleting versions. Every change under a name first locks that name's row."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from logitd.platform.backend import Backend
from logitd.platform.database.disk import draw_on_reserve, shrink
from logitd.platform.database.engine import upsert
from logitd.platform.database.postgresql import allowing
from logitd.platform.database.tables import aliases, models, versions
from logitd.platform.problems import Problem, shorten
from logitd.platform.settings import MIB
from logitd.platform.storage import Storage
from logitd.registry.document import SMALL_BYTES, STORED_MODEL, Document
from logitd.registry.refs import LATEST, PRODUCTION, Ref
from logitd.registry.version import Version
from logitfit.base.memory import reserve
from logitfit.model.records import Model

_PART_BYTES = 8 * MIB


@dataclass(frozen=True)
class Packed:
    """A model in its stored form, made before the transaction so that no lock waits for it."""

    summary: dict[str, Any]
    document: bytes


def pack(model: Model) -> Packed:
    metrics = model.metrics and (model.metrics.validation or model.metrics.train)
    summary = {
        "estimator": model.estimator,
        "converged": model.converged,
        "rows": model.data.rows_used,
        "terms": len(model.beta),
        "log_loss": metrics and metrics.log_loss,
        "auc": metrics and metrics.auc,
        "held_out": bool(model.metrics and model.metrics.validation),
    }
    return Packed(summary, STORED_MODEL.dump_json(model))


def add_version(connection: sa.Connection, name: str, model: Packed, job_id: str | None = None) -> int:
    first = upsert(connection, models).values(name=name, last_version=1, revision=1)
    later = {"last_version": models.c.last_version + 1, "revision": models.c.revision + 1}
    counted = first.on_conflict_do_update(index_elements=["name"], set_=later).returning(
        models.c.last_version
    )
    number: int = connection.execute(counted).scalar_one()
    row = {"name": name, "version": number, "created_at": time.time(), "job_id": job_id}
    with allowing(seconds=len(model.document) / MIB):
        connection.execute(versions.insert(), {**row, **vars(model)})
    if len(model.document) > _PART_BYTES:
        # Both drivers keep a copy of what they last sent, so this connection is not used again.
        connection.detach()
    return number


def publish(backend: Backend, name: str, model: Packed) -> str:
    """Add a model that no job trained as the next version of the name, and give its ref."""
    with backend.database.begin() as connection:
        number = add_version(connection, name, model)
    backend.signals.send("model", name)
    return f"{name}:{number}"


def lock_name(connection: sa.Connection, name: str) -> None:
    """Hold the name until the commit, and make every cache look its refs up again."""
    bump = models.update().where(models.c.name == name).values(revision=models.c.revision + 1)
    if not connection.execute(bump).rowcount:
        raise no_model(name)


def require_name(connection: sa.Connection, name: str) -> None:
    if not connection.scalar(sa.select(sa.exists().where(versions.c.name == name))):
        raise no_model(name)


def resolve(connection: sa.Connection, ref: Ref) -> tuple[int, int]:
    """The version that a ref means now, and the name's revision, read at one instant."""
    newest = sa.select(sa.func.max(versions.c.version)).where(versions.c.name == ref.name)
    aliased = sa.select(aliases.c.version).filter_by(name=ref.name, alias=ref.alias or PRODUCTION)
    number: sa.ColumnElement[Any]
    if ref.version is not None:
        number = newest.where(versions.c.version == ref.version).scalar_subquery()
    elif ref.alias is None:
        number = sa.func.coalesce(aliased.scalar_subquery(), newest.scalar_subquery())
    else:
        number = (newest if ref.alias == LATEST else aliased).scalar_subquery()
    row = connection.execute(sa.select(number, models.c.revision).where(models.c.name == ref.name)).first()
    if row and row[0]:
        return row[0], row[1]
    if row and ref.version is not None:
        raise no_version(ref.name, ref.version)
    if row and ref.alias not in (None, LATEST):
        raise no_alias(ref.name, ref.alias)
    raise no_model(ref.name)


def load(connection: sa.Connection, storage: Storage, name: str, number: int) -> Version:
    size = sa.func.length(versions.c.document)
    small = sa.case((size <= SMALL_BYTES, versions.c.document))
    columns = (versions.c.created_at, versions.c.job_id, size.label("size"), small.label("small"))
    if not (row := connection.execute(_select(name, number, *columns)).first()):
        raise no_version(name, number)

    def parts() -> Iterator[bytes]:
        """Fetched at once, a large model would be copied several times over, and hold the GIL meanwhile."""
        for start in range(1, row.size + 1, _PART_BYTES):
            part = sa.func.substr(versions.c.document, start, _PART_BYTES, type_=sa.LargeBinary)
            if (content := connection.scalar(_select(name, number, part))) is None:
                raise no_version(name, number)
            yield content

    def read() -> Document:
        if row.small:
            return Document(row.small, row.size)
        # SQLite reads the whole value to give a part of it.
        reserve(row.size + 4 * min(row.size, _PART_BYTES), "Loading the model")
        with suppress(OSError):
            return Document.on_disk(parts(), storage)
        reserve(2 * row.size, "Loading the model with a full disk")
        return Document(b"".join(parts()), row.size)

    return Version(name, number, row.created_at, row.job_id, read())


def delete_version(backend: Backend, name: str, number: int) -> None:
    draw_on_reserve(backend.settings)
    with backend.database.begin() as connection:
        lock_name(connection, name)
        if held := connection.scalars(sa.select(aliases.c.alias).filter_by(name=name, version=number)).all():
            detail = f"{name}:{number} is in use as {', '.join(held)}. Move or delete the alias first."
            raise Problem(409, detail)
        if not connection.execute(versions.delete().filter_by(name=name, version=number)).rowcount:
            raise no_version(name, number)
    backend.signals.send("model", name)
    shrink(backend.database)


def _select(name: str, number: int, *columns: sa.ColumnElement[Any]) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*columns).filter_by(name=name, version=number)


def no_model(name: str) -> Problem:
    return Problem(404, f"There is no model {shorten(name)!r}. GET /models lists them.")


def no_version(name: str, number: int) -> Problem:
    return Problem(404, f"There is no version {name}:{number}. GET /models/{name}/versions lists them.")


def no_alias(name: str, alias: str | None) -> Problem:
    return Problem(404, f"There is no alias {name}@{alias}. GET /models/{name}/aliases lists them.")
