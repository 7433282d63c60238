"""Deleting stored files once nothing needs them. What a crash leaves behind, `sweep` finds later."""

import shutil
import time
from contextlib import suppress

import sqlalchemy as sa

from logitd.backend import Backend
from logitd.database.tables import datasets, jobs
from logitd.storage import FOLDERS, BucketStorage, dataset_key, input_key

_UNFINISHED = jobs.c.finished_at.is_(None)
# Long enough for the slowest upload, which writes to its scratch folder as it goes.
_SCRATCH_GRACES = 6


def release_dataset(backend: Backend, dataset_id: str) -> None:
    """Delete a data set's file, unless it still has its record or an unfinished job."""
    recorded = sa.exists().where(datasets.c.id == dataset_id)
    in_use = sa.exists().where(jobs.c.dataset_id == dataset_id, _UNFINISHED)
    with backend.database.connect() as connection:
        needed = connection.scalar(sa.select(recorded | in_use))
    if not needed:
        backend.storage.delete(dataset_key(dataset_id))


def needed_keys(backend: Backend) -> set[str]:
    with backend.database.connect() as connection:
        # In this order: a job is accepted only while its data set has a record.
        dataset_ids = set(connection.scalars(sa.select(datasets.c.id)))
        unfinished = connection.execute(sa.select(jobs.c.id, jobs.c.dataset_id).where(_UNFINISHED)).all()
    dataset_ids.update(job.dataset_id for job in unfinished if job.dataset_id)
    return {*map(dataset_key, dataset_ids), *(input_key(job.id) for job in unfinished)}


def sweep(backend: Backend) -> None:
    """A file is stored just before its record, so a young one is given time to gain it."""
    storage, grace = backend.storage, backend.settings.orphan_grace_seconds
    now = time.time()
    old = {key for folder in FOLDERS for key, at in storage.listing(folder).items() if at < now - grace}
    needed = needed_keys(backend)
    for key in old - needed:
        storage.delete(key)
    if isinstance(storage, BucketStorage):
        storage.trim_copies(needed)
    for folder in storage.scratch_folder.iterdir():
        with suppress(FileNotFoundError):
            if (
                max(path.stat().st_mtime for path in [folder, *folder.iterdir()])
                < now - grace * _SCRATCH_GRACES
            ):
                shutil.rmtree(folder, ignore_errors=True)
