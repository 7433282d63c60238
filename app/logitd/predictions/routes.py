"""POST /predict. The gate calls `predict` directly, with no framework in between."""

from functools import partial
from typing import Any

from fastapi import APIRouter
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from logitd.http.access import has_scoring_key
from logitd.http.bodies import SMALL_BODY, Scratch, declared_length, read_body
from logitd.http.docs import json_body
from logitd.http.gate import shortcut
from logitd.http.replies import respond
from logitd.platform.problems import Problem
from logitd.predictions import quick
from logitd.predictions.negotiation import (
    JSON,
    body_is_json,
    json_request,
    query_fields,
    reply_type,
    split_query,
)
from logitd.predictions.request import Body, assign, find_dataset, receive_body
from logitd.predictions.schemas import Prediction, PredictQuery, PredictRequest
from logitd.predictions.service import MODEL_HEADER, Predict, reply_headers
from logitd.predictions.table_reply import ARROW_FILE, ARROW_STREAM, CSV, PARQUET
from logitd.services import Services
from logitfit.files.formats import is_packed

router = APIRouter(tags=["Scoring"])

_EXAMPLE = {
    "model": "titanic",
    "data": [
        {"Class": "1st", "Sex": "Female", "Age": "Adult"},
        {"Class": "3rd", "Sex": "Male", "Age": "Adult"},
    ],
}
_FILES = {
    media_type: {"schema": {"type": "string", "format": "binary"}}
    for media_type in (CSV, PARQUET, ARROW_STREAM, ARROW_FILE)
}
_QUICK_HEADERS = ((b"content-type", JSON.encode()), (b"vary", b"Accept"))
_MODEL_HEADER = MODEL_HEADER.lower().encode()
_ARROW_STARTS = (b"\xff\xff\xff\xff", b"ARROW1")


def _documentation() -> dict[str, Any]:
    operation = json_body(PredictRequest, _EXAMPLE)
    operation["requestBody"]["content"].update(_FILES)
    # Swagger would send a default with every request, so none is shown.
    operation["parameters"] = [
        {
            "name": name,
            "in": "query",
            "description": schema.pop("description", ""),
            "schema": {key: value for key, value in schema.items() if key != "default"},
        }
        for name, schema in PredictQuery.model_json_schema()["properties"].items()
    ]
    return operation


@router.post(
    "/predict",
    name="predict",
    response_model=Prediction,
    responses={200: {"content": _FILES}},
    openapi_extra=_documentation(),
)
def _documented() -> None:
    """Score rows, sent as JSON or as a CSV, Parquet or Arrow file whose options stand in the query.

    The reply is JSON unless `Accept` asks for one of those formats.
    """
    raise AssertionError("The gate serves this route.")


@shortcut("/predict")
async def predict(services: Services, scope: Scope, receive: Receive, send: Send) -> None:
    headers = scope["logitd.headers"]
    is_json, media_type = (
        body_is_json(headers.get(b"content-type", b"")),
        reply_type(headers.get(b"accept", b"")),
    )
    content = None
    if (
        is_json
        and media_type == JSON
        and not scope["query_string"]
        and declared_length(headers) <= SMALL_BODY
    ):
        content = await read_body(receive)
        if found := await quick.json_reply(services, content):
            ref, reply = found
            extra = ((_MODEL_HEADER, ref.encode()), (b"content-length", b"%d" % len(reply)))
            await send({"type": "http.response.start", "status": 200, "headers": _QUICK_HEADERS + extra})
            return await send({"type": "http.response.body", "body": reply})
    async with Scratch(services.storage) as scratch:
        if not is_json:
            response = await _predict_file(services, scratch, scope, receive, media_type)
        else:
            reading, query = split_query(scope["query_string"])
            if content is None:
                body = await receive_body(services, scratch, scope, receive, reading)
            else:
                body = Body(content, services.settings.input_limits)
            response = await _predict_json(services, scope, body, query, media_type)
    return await response(scope, receive, send)


async def _predict_json(
    services: Services, scope: Scope, body: Body, query: dict[str, Any], media_type: str
) -> Response:
    request = await body.options(services, partial(json_request, query))
    dataset = await find_dataset(services, scope, request.dataset)
    options = request.scoring(has_scoring_key(scope))
    served, place = await assign(services, await services.models.get(request.model), body, options, dataset)
    if place != "loop":
        body.prepare_to_wait()
    task = Predict(served, options, media_type, body, dataset=dataset)
    return await respond(services, task, place)


async def _predict_file(
    services: Services, scratch: Scratch, scope: Scope, receive: Receive, media_type: str
) -> Response:
    fields = query_fields(scope["query_string"])
    if "model" not in fields:
        raise Problem(
            422, f"A file needs its model in the query: ?model=NAME. For JSON, send Content-Type: {JSON}."
        )
    query = PredictQuery.model_validate(fields)
    version, options = await services.models.get(query.model), query.scoring(has_scoring_key(scope))
    body = await receive_body(services, scratch, scope, receive)
    served, place = await assign(services, version, body, options)
    if place != "long" and is_packed(body.read()):
        place = "helper"
    if place == "loop":
        if not body.read().startswith(_ARROW_STARTS):
            # Arrow is read in place, but text takes milliseconds to parse, however short.
            place = "thread"
        elif (media_type, len(fields)) == (ARROW_STREAM, 1) and (
            reply := quick.arrow_reply(served, body.read(), body.limits)
        ):
            return Response(reply, 200, reply_headers(served), ARROW_STREAM)
    task = Predict(served, options, media_type, body, query.options())
    return await respond(services, task, place)
