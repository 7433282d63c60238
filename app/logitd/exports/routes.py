from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from logitd.exports import service
from logitd.exports.schemas import MEDIA_TYPES, Document, ExportedModel, Format
from logitd.http.bodies import read_or_spool
from logitd.http.docs import schema_of
from logitd.models.refs import NAME_PATTERN
from logitd.models.routes import RefPath
from logitd.models.schemas import ModelReply
from logitd.problems import Problem
from logitd.services import ServicesDep
from logitfit.exports.dialects import DialectName

router = APIRouter(prefix="/models", tags=["Reports and exports"])

_JSON_EXPORT = {MEDIA_TYPES["json"]: {"schema": schema_of(ExportedModel)}}
_ANY_EXPORT = {**_JSON_EXPORT, MEDIA_TYPES["onnx"]: {}, MEDIA_TYPES["sql"]: {}}


@router.get("/{ref}/report", response_class=HTMLResponse)
async def get_report(services: ServicesDep, ref: RefPath) -> Response:
    """One self-contained page to read, print or mail."""
    return _send(await services.helpers.run(service.report, services.settings, ref), "inline")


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
    document = await services.helpers.run(service.export, services.settings, ref, form, dialect or "sqlite")
    return _send(document, "attachment")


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
    with services.storage.scratch() as folder:
        body = await read_or_spool(request.receive, folder / "body")
        name, reply = await services.helpers.run(service.import_export, services.settings, body, name)
    # The helper's signal may still be on its way when the caller asks for the new version.
    services.models.doubt(name)
    return reply


def _send(document: Document, disposition: str) -> Response:
    file = f"{document.ref.replace(':', '-')}.{document.suffix}"
    headers = {"Content-Disposition": f'{disposition}; filename="{file}"', "Logitd-Model": document.ref}
    return Response(document.content, headers=headers, media_type=MEDIA_TYPES[document.suffix])
