"""The OpenAPI document, and a Swagger UI that needs no internet."""

from typing import Any

from fastapi import FastAPI
from fastapi_swagger import patch_fastapi
from pydantic import TypeAdapter

from logitd.http.access import is_open
from logitd.http.errors import PROBLEM_JSON
from logitd.platform.problems import ProblemDocument
from logitd.platform.settings import Settings

DESCRIPTION = """Train and serve logistic regression.

To try it, execute **POST /train** and then **POST /predict** as they stand.
If the service has keys, press **Authorize** first."""

_SCHEMA_REF = "#/components/schemas/{model}"
_BODY_SCHEMAS: dict[str, Any] = {}


def schema_of(model: type, *more: type) -> dict[str, str]:
    """A reference to the schema of a body that a route reads by itself. `more` add their fields to it."""
    schemas = [TypeAdapter(part).json_schema(ref_template=_SCHEMA_REF) for part in (model, *more)]
    for schema in schemas:
        _BODY_SCHEMAS.update(schema.pop("$defs", {}))
    for schema in schemas[1:]:
        schemas[0]["properties"] |= schema["properties"]
    _BODY_SCHEMAS[model.__name__] = schemas[0]
    return {"$ref": _SCHEMA_REF.format(model=model.__name__)}


def json_body(model: type, example: object, *more: type) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its JSON body by itself."""
    content = {"application/json": {"schema": schema_of(model, *more), "example": example}}
    return {"requestBody": {"required": True, "content": content}}


def add_docs(app: FastAPI, settings: Settings) -> None:
    # A null validator keeps the page from sending the document's address to swagger.io.
    options = {"tryItOutEnabled": True, "displayRequestDuration": True, "validatorUrl": None}
    patch_fastapi(app, title="logitd", swagger_ui_parameters={**options, "defaultModelsExpandDepth": 0})
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        if "securitySchemes" not in document.setdefault("components", {}):
            _complete(document, settings)
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _complete(document: dict[str, Any], settings: Settings) -> None:
    """Add what the gate does for every route: keys and problems."""
    problem = {PROBLEM_JSON: {"schema": schema_of(ProblemDocument)}}
    inference_error = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
    components = document["components"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    components["schemas"] = dict(sorted({**_BODY_SCHEMAS, **components.get("schemas", {})}.items()))
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    for path, operations in document["paths"].items():
        content = {"application/json": {"schema": inference_error}} if path.startswith("/v2") else problem
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = {"description": "Why the request failed.", "content": content}
            if not is_open(path):
                operation["security"] = [{"key": []}] if settings.has_keys else [{"key": []}, {}]
