"""Refuses a query option that a route does not know, since ignoring it would hide a mistake."""

from fastapi import Request
from fastapi.dependencies.models import Dependant
from pydantic import BaseModel

from logitd.platform.problems import invalid_fields


async def refuse_unknown_options(request: Request) -> None:
    if not request.scope["query_string"]:
        return
    route = request.scope["route"]
    # Pages are reached by links, to which mail and chat programs add options of their own.
    if getattr(route.response_class, "media_type", None) == "text/html":
        return
    if unknown := sorted(request.query_params.keys() - _options(route.dependant)):
        raise invalid_fields([{"type": "extra_forbidden", "loc": ("query", name)} for name in unknown])


def _options(dependant: Dependant) -> set[str]:
    names = set[str]().union(*map(_options, dependant.dependencies))
    for field in dependant.query_params:
        kind = field.field_info.annotation
        names |= (
            kind.model_fields.keys()
            if isinstance(kind, type) and issubclass(kind, BaseModel)
            else {field.alias}
        )
    return names
