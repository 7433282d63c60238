import asyncio
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Path, Query, Request, Response

from logitd.datasets.multipart import FilePart
from logitd.datasets.schemas import Dataset, ReadQuery
from logitd.datasets.service import add_dataset, find_dataset, remove_dataset
from logitd.http.bodies import Scratch
from logitd.http.paging import Page, PagingDep
from logitd.payloads.schemas import DATASET_ID
from logitd.platform.database.tables import datasets
from logitd.services import ServicesDep
from logitfit.files.formats import is_packed
from logitfit.files.ingest import ingest

router = APIRouter(prefix="/datasets", tags=["Data sets"])

IdInPath = Annotated[str, Path(pattern=DATASET_ID)]

_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
_CONTENT = {"multipart/form-data": {"schema": _FORM}, "application/octet-stream": {"schema": _FILE}}


@router.post("", status_code=201, openapi_extra={"requestBody": {"required": True, "content": _CONTENT}})
async def upload_dataset(
    request: Request, response: Response, query: Annotated[ReadQuery, Query()], services: ServicesDep
) -> Dataset:
    """Store a CSV, TSV, Parquet, Arrow, JSON Lines, Excel or SciPy npz file, compressed or not.

    Send it as the raw body, or as the multipart field `file`. Its format is told from its bytes.
    """
    content_type, receive = request.headers.get("content-type", ""), request.receive
    if content_type.lower().startswith("multipart/"):
        receive = FilePart(receive, content_type)
    async with Scratch(services.storage) as scratch:
        content, stored = await scratch.receive(receive), scratch.file("rows.arrow")
        task = partial(ingest, content, stored, query.options(), services.settings.input_limits)
        profile = await services.helpers.run(task, isinstance(content, bytes) and not is_packed(content))
        # Deleting a big file takes long enough to hold up scoring, and can pass while the disk syncs.
        row, _ = await asyncio.gather(
            services.writing_files(add_dataset, services, stored, asdict(profile)),
            asyncio.to_thread(scratch.file("body").unlink, missing_ok=True),
        )
    dataset = _dataset(row)
    response.headers["Location"] = f"/datasets/{dataset.id}"
    return dataset


@router.get("")
def list_datasets(services: ServicesDep, paging: PagingDep) -> Page[Dataset]:
    """Newest first."""
    with services.database.connect() as connection:
        return paging.fetch(connection, sa.select(datasets), datasets.c.id, _dataset)


@router.get("/{id}")
def get_dataset(id: IdInPath, services: ServicesDep) -> Dataset:
    return _dataset(find_dataset(services, id))


@router.delete("/{id}", status_code=204)
def delete_dataset(id: IdInPath, services: ServicesDep) -> None:
    """Models trained on it, and jobs already accepted, are not affected."""
    remove_dataset(services, id)


def _dataset(row: sa.Row[Any]) -> Dataset:
    return Dataset(id=row.id, created_at=row.created_at, **row.document)
