from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from logitd.exports import service
from logitd.exports.schemas import MEDIA_TYPES, ExportedModel, Format
from logitd.http.bodies import Scratch
from logitd.http.docs import schema_of
from logitd.http.replies import respond
from logitd.models.routes import RefPath, get_model
from logitd.models.schemas import ModelReply
from logitd.platform.problems import Problem
from logitd.registry.refs import NAME_PATTERN
from logitd.services import ServicesDep
from logitfit.exports.dialects import DialectName

router = APIRouter(prefix="/models", tags=["Reports and exports"])

_JSON_EXPORT = {MEDIA_TYPES["json"]: {"schema": schema_of(ExportedModel)}}
_ANY_EXPORT = {**_JSON_EXPORT, MEDIA_TYPES["onnx"]: {}, MEDIA_TYPES["sql"]: {}}


@router.get("/{ref}/report", response_class=HTMLResponse)
async def get_report(services: ServicesDep, ref: RefPath) -> Response:
    """One self-contained page to read, print or mail."""
    return await respond(services, partial(service.write_report, await services.models.get(ref)), "long")


@router.get("/{ref}/export", response_class=Response, responses={200: {"content": _ANY_EXPORT}})
async def export_model(
    services: ServicesDep,
    ref: RefPath,
    form: Annotated[Format, Query(alias="format")] = "json",
    dialect: Annotated[DialectName | None, Query(description="For `sql`. The default is `sqlite`.")] = None,
) -> Response:
    """The model with its encoding. SQL and ONNX give NULL or NaN for a row that `/predict` would refuse."""
    if dialect and form != "sql":
        raise Problem(422, f"dialect belongs to format=sql, not {form}: drop it, or change the format.")
    task = partial(service.write_export, await services.models.get(ref), form, dialect or "sqlite")
    return await respond(services, task, "long")


@router.post(
    "/import",
    status_code=201,
    response_model=ModelReply,
    openapi_extra={"requestBody": {"required": True, "content": _JSON_EXPORT}},
)
async def import_model(
    services: ServicesDep,
    request: Request,
    name: Annotated[str | None, Query(pattern=NAME_PATTERN, description="Instead of its own name.")] = None,
) -> Response:
    """Add a JSON export as the next version of its name."""
    async with Scratch(services.storage) as scratch:
        task = partial(
            service.pack_export, await scratch.receive(request.receive), services.settings.max_terms
        )
        (own_name, summary), output = await services.helpers.write(task)
    ref = await run_in_threadpool(service.publish_packed, services, name or own_name, summary, output)
    reply = await get_model(services, ref)
    reply.status_code, reply.headers["Location"] = 201, f"/models/{ref}"
    return reply
