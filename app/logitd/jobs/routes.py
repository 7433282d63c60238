from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from logitd.datasets.schemas import ValueQuery
from logitd.http.bodies import Scratch
from logitd.http.docs import json_body
from logitd.http.intake import release_body
from logitd.http.paging import Page, PagingDep
from logitd.jobs import service, states
from logitd.jobs.admission import Submission
from logitd.jobs.schemas import TITANIC, Job, TrainRequest
from logitd.registry.refs import NAME_PATTERN
from logitd.services import ServicesDep
from logitfit.options import Spec

router = APIRouter(tags=["Training"])

Wait = Annotated[
    float,
    Query(
        # A default in the schema would take the example's place in Swagger.
        default_factory=float,
        ge=0,
        le=86400,
        description="Seconds to wait for the job to end. The default is 0.",
        json_schema_extra={"example": 60},
    ),
]


class TrainQuery(ValueQuery):
    """The options for reading values apply to inline `data`."""

    wait: Wait


@router.post(
    "/train",
    status_code=202,
    response_description="The job is stored, and has not yet ended.",
    responses={200: {"model": Job, "description": "The job ended within `wait` seconds: see its `status`."}},
    openapi_extra=json_body(TrainRequest, TITANIC, Spec),
)
async def train(
    request: Request,
    response: Response,
    services: ServicesDep,
    query: Annotated[TrainQuery, Query()],
    idempotency_key: Annotated[
        str | None, Header(max_length=255, description="The same key and body give the same job.")
    ] = None,
) -> Job:
    """Queue a fit. Each success adds a version of the model."""
    async with Scratch(services.storage) as scratch:
        body = await scratch.receive(request.receive, service.LIGHT_BODY_BYTES)
        submission = Submission(body, query.options(), scratch.file("input.arrow"), idempotency_key or None)
        job = await service.submit(services, submission)
    del body, submission
    release_body(request.scope)
    if query.wait:
        job = await service.wait_for_end(services, job.id, query.wait, job)
    response.status_code = 200 if job.finished_at else 202
    response.headers["Location"] = f"/jobs/{job.id}"
    return job


@router.get("/jobs")
def list_jobs(
    services: ServicesDep,
    paging: PagingDep,
    status: states.Status | None = None,
    model: Annotated[str | None, Query(pattern=NAME_PATTERN, description="A model's name.")] = None,
) -> Page[Job]:
    """Newest first."""
    return service.list_jobs(services, paging, status, model)


@router.get("/jobs/{id}")
async def get_job(services: ServicesDep, id: str, wait: Wait) -> Job:
    return await service.wait_for_end(services, id, wait)


@router.post("/jobs/{id}/cancel")
def cancel_job(services: ServicesDep, id: str) -> Job:
    """A job that has already ended stays as it is: see the `status` in the reply."""
    states.cancel(services, id)
    return service.read(services, id)
