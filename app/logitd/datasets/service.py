"""Stores, opens and deletes data sets."""

import time
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from logitd.platform.backend import Backend
from logitd.platform.checksums import append_checksum, content_of
from logitd.platform.database.disk import draw_on_reserve
from logitd.platform.database.tables import datasets, new_id
from logitd.platform.files import release_dataset
from logitd.platform.problems import Problem
from logitd.platform.storage import dataset_key
from logitfit.base.wording import quoted
from logitfit.data import Rows
from logitfit.files.stored import read_rows


def add_dataset(backend: Backend, file: Path, document: dict[str, Any]) -> sa.Row[Any]:
    """The file comes first, so that no record is ever without one."""
    dataset_id = new_id()
    append_checksum(file)
    backend.storage.put(dataset_key(dataset_id), file)
    insert = sa.insert(datasets).values(id=dataset_id, created_at=time.time(), document=document)
    with backend.database.begin() as connection:
        return connection.execute(insert.returning(datasets)).one()


def find_dataset(backend: Backend, dataset_id: str, *columns: sa.Column[Any]) -> sa.Row[Any]:
    with backend.database.connect() as connection:
        row = connection.execute(
            sa.select(*(columns or datasets.c)).where(datasets.c.id == dataset_id)
        ).first()
    if row is None:
        raise _not_found(dataset_id)
    return row


def dataset_path(backend: Backend, dataset_id: str) -> Path:
    find_dataset(backend, dataset_id, datasets.c.id)
    try:
        return backend.storage.checked_path(dataset_key(dataset_id))
    except Problem:
        find_dataset(backend, dataset_id, datasets.c.id)  # It may just have been deleted.
        raise


def read_dataset(path: Path) -> Rows:
    try:
        return read_rows(content_of(path))
    except FileNotFoundError:
        raise _not_found(path.stem) from None


def remove_dataset(backend: Backend, dataset_id: str) -> None:
    """A job that has been accepted keeps the file until it ends."""
    draw_on_reserve(backend.settings)
    with backend.database.begin() as connection:
        if not connection.execute(sa.delete(datasets).where(datasets.c.id == dataset_id)).rowcount:
            raise _not_found(dataset_id)
    release_dataset(backend, dataset_id)


def _not_found(dataset_id: str) -> Problem:
    return Problem(404, f"There is no data set {quoted(dataset_id)}. GET /datasets lists them.")
