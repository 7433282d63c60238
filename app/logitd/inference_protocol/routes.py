from functools import partial
from importlib.metadata import version as installed_version
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from logitd.health.service import is_ready
from logitd.http.access import has_scoring_key
from logitd.http.bodies import Scratch
from logitd.http.docs import json_body
from logitd.http.replies import respond
from logitd.inference_protocol import service
from logitd.inference_protocol.schemas import (
    InferenceRequest,
    InferenceResponse,
    Live,
    ModelMetadata,
    ModelReady,
    Ready,
    ServerMetadata,
)
from logitd.platform.problems import Problem, as_problem
from logitd.predictions.request import assign, receive_body
from logitd.predictions.served import find_served
from logitd.services import Services, ServicesDep
from logitfit.scoring.scorer import ScoreOptions

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])

_SERVER = ServerMetadata(
    name="logitd", version=installed_version("logitd"), extensions=["binary_tensor_data"]
)
_EXAMPLE = {
    "inputs": [{"name": "X", "shape": [1, 3], "datatype": "BYTES", "data": ["1st", "Female", "Adult"]}]
}
_INFER: dict[str, Any] = {
    "response_model": InferenceResponse,
    "responses": {200: {"content": {"application/octet-stream": {}}}},
    "openapi_extra": json_body(InferenceRequest, _EXAMPLE),
}


@router.get("")
async def server_metadata() -> ServerMetadata:
    return _SERVER


@router.get("/health/live")
async def server_live() -> Live:
    return Live(live=True)


@router.get("/health/ready")
async def server_ready(services: ServicesDep) -> Ready:
    if not await is_ready(services):
        raise Problem(503, "The service cannot reach its models yet.")
    return Ready(ready=True)


@router.get("/models/{name}", response_model=ModelMetadata)
async def model_metadata(name: str, services: ServicesDep) -> Response:
    """`name` is any ref. `versions` holds the one version that it means now."""
    served = await find_served(services, name)
    return StreamingResponse(service.describe(served), media_type="application/json")


@router.get("/models/{name}/versions/{version}", response_model=ModelMetadata)
async def version_metadata(name: str, version: str, services: ServicesDep) -> Response:
    return await model_metadata(_ref(name, version), services)


@router.get("/models/{name}/ready")
async def model_ready(name: str, services: ServicesDep) -> ModelReady:
    return ModelReady(name=(await services.models.get(name)).name, ready=True)


@router.get("/models/{name}/versions/{version}/ready")
async def version_ready(name: str, version: str, services: ServicesDep) -> ModelReady:
    return await model_ready(_ref(name, version), services)


@router.post("/models/{name}/infer", **_INFER)
async def infer(name: str, request: Request, services: ServicesDep) -> Response:
    """Takes one `[n, p]` tensor or one for each feature, and gives `predict` and `predict_proba`."""
    try:
        return await _infer(name, request, services)
    except Exception as error:
        # The protocol's status for a bad request is 400.
        if (problem := as_problem(error)) and problem.status == 422:
            raise Problem(400, problem.detail) from None
        raise


@router.post("/models/{name}/versions/{version}/infer", **_INFER)
async def infer_with_version(name: str, version: str, request: Request, services: ServicesDep) -> Response:
    """`version` is a number or an alias."""
    return await infer(_ref(name, version), request, services)


def _ref(name: str, version: str) -> str:
    return f"{name}:{version}" if version.isdecimal() else f"{name}@{version}"


async def _infer(ref: str, request: Request, services: Services) -> Response:
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise Problem(415, "Compressed requests are not supported: send the body as it is.")
    length = request.headers.get(service.HEADER_LENGTH)
    if length is not None and not (length.isdecimal() and len(length) < 20):
        raise Problem(400, f"{service.HEADER_LENGTH} must be the length of the JSON, in bytes.")
    version = await services.models.get(ref)
    async with Scratch(services.storage) as scratch:
        body = await receive_body(services, scratch, request.scope, request.receive)
        served, place = await assign(services, version, body, ScoreOptions())
        task = partial(
            service.infer, served, body, int(length) if length else None, has_scoring_key(request.scope)
        )
        return await respond(services, task, place)
