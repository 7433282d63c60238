from typing import Literal

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from logitd.health.service import exposition, is_ready
from logitd.platform.problems import Problem
from logitd.services import ServicesDep

router = APIRouter(tags=["Operation"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/health/live")
async def check_live() -> Health:
    """The process answers."""
    return Health()


@router.get("/health/ready")
async def check_ready(services: ServicesDep) -> Health:
    """A prediction can be served: the database answers, or models are cached."""
    if not await is_ready(services):
        raise Problem(503, "The database is not available, and no model is cached.")
    return Health()


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(services: ServicesDep) -> Response:
    """In Prometheus's text format."""
    return Response(exposition(services), media_type="text/plain; version=0.0.4")
