"""Deleting stored files once nothing needs them. What a crash leaves behind, `sweep` finds later."""

import secrets
import time

import sqlalchemy as sa
import structlog

from logitd.platform.backend import Backend
from logitd.platform.database.disk import keep_reserve
from logitd.platform.database.engine import upsert
from logitd.platform.database.tables import UNFINISHED, counters, datasets, jobs
from logitd.platform.storage import FOLDERS, BucketStorage, dataset_key, input_key

log = structlog.get_logger()


def release_dataset(backend: Backend, dataset_id: str) -> None:
    """Delete a data set's file, unless it still has its record or an unfinished job."""
    recorded = sa.exists().where(datasets.c.id == dataset_id)
    in_use = sa.exists().where(jobs.c.dataset_id == dataset_id, UNFINISHED)
    with backend.database.connect() as connection:
        needed = connection.scalar(sa.select(recorded | in_use))
    if not needed:
        backend.storage.delete(dataset_key(dataset_id))


def needed_keys(backend: Backend) -> set[str]:
    with backend.database.connect() as connection:
        # In this order: a job is accepted only while its data set has a record.
        dataset_ids = set(connection.scalars(sa.select(datasets.c.id)))
        unfinished = connection.execute(sa.select(jobs.c.id, jobs.c.dataset_id).where(UNFINISHED)).all()
    dataset_ids.update(job.dataset_id for job in unfinished if job.dataset_id)
    return {*map(dataset_key, dataset_ids), *(input_key(job.id) for job in unfinished)}


def sweep(backend: Backend) -> None:
    """A file is stored just before its record, so a young one is given time to gain it."""
    sweep_local(backend)
    if others := _other_owners(backend):
        log.warning("another database uses this storage, so no orphan is deleted", markers=others)
        return
    storage, grace = backend.storage, backend.settings.orphan_grace_seconds
    now = time.time()
    old = {key for folder in FOLDERS for key, at in storage.listing(folder).items() if at < now - grace}
    for key in old - needed_keys(backend):
        storage.delete(key)


def _other_owners(backend: Backend) -> list[str]:
    """Each database leaves its marker among the files. To the wrong one, they would all look like orphans."""
    with backend.database.begin() as connection:
        first = upsert(connection, counters).values(name="identity", value=secrets.randbits(63))
        connection.execute(first.on_conflict_do_nothing())
        ours = f"owners/{connection.scalar(sa.select(counters.c.value).filter_by(name='identity'))}"
    if ours not in (markers := backend.storage.listing("owners")):
        with backend.storage.scratch() as folder:
            (folder / "marker").write_text("A logitd database keeps its files here.\n")
            backend.storage.put(ours, folder / "marker")
    return sorted(markers.keys() - {ours})


def sweep_local(backend: Backend) -> None:
    """Scratch folders and copies, which only this machine can see."""
    backend.storage.sweep_scratch()
    keep_reserve(backend.settings)
    if isinstance(backend.storage, BucketStorage):
        backend.storage.trim_copies(needed_keys(backend))
