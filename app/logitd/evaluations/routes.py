from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from logitd.datasets.schemas import ValueQuery
from logitd.evaluations.schemas import EvaluateRequest, EvaluationReply
from logitd.evaluations.service import write_evaluation
from logitd.http.bodies import Scratch
from logitd.http.docs import json_body
from logitd.http.replies import respond
from logitd.predictions.request import assign, find_dataset, receive_body
from logitd.services import ServicesDep
from logitfit.scoring.scorer import ScoreOptions

router = APIRouter(tags=["Scoring"])

_EXAMPLE = {
    "data": [
        {"Class": "1st", "Sex": "Female", "Age": "Adult", "Survived": "Yes"},
        {"Class": "3rd", "Sex": "Male", "Age": "Adult", "Survived": "No"},
    ]
}


@router.post(
    "/models/{ref}/evaluate",
    response_model=EvaluationReply,
    openapi_extra=json_body(EvaluateRequest, _EXAMPLE),
)
async def evaluate(
    ref: str, request: Request, query: Annotated[ValueQuery, Query()], services: ServicesDep
) -> Response:
    """Measure a version on new rows: `metrics`, if they have labels, and `drift` from the training data."""
    version = await services.models.get(ref)
    async with Scratch(services.storage) as scratch:
        body = await receive_body(services, scratch, request.scope, request.receive, query.options())
        asked = await body.options(services, partial(EvaluateRequest.model_validate, strict=True))
        dataset = await find_dataset(services, request.scope, asked.dataset)
        served, place = await assign(services, version, body, ScoreOptions(), dataset)
        task = partial(write_evaluation, served, asked.options(), body, dataset)
        body.prepare_to_wait()
        return await respond(services, task, "thread" if place == "loop" else place)
