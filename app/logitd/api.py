"""The HTTP application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import pyarrow as pa
import structlog
from fastapi import Depends, FastAPI
from starlette.types import ASGIApp

from logitd.aliases.routes import router as aliases
from logitd.datasets.routes import router as datasets
from logitd.evaluations.routes import router as evaluations
from logitd.exports.routes import router as exports
from logitd.files import sweep_local
from logitd.health.routes import router as health
from logitd.http.docs import DESCRIPTION, add_docs
from logitd.http.errors import leave_errors_to_the_gate
from logitd.http.gate import Gate
from logitd.http.queries import refuse_unknown_options
from logitd.inference_protocol.routes import router as inference_protocol
from logitd.jobs.routes import router as jobs
from logitd.models.routes import router as models
from logitd.predictions.routes import router as predictions
from logitd.services import Services

ROUTERS = (jobs, predictions, datasets, models, aliases, evaluations, exports)
# Probes, scrapers and clients of many makes add query options of their own.
LENIENT_ROUTERS = (inference_protocol, health)


def create_app(services: Services) -> ASGIApp:
    """The database must have been migrated."""
    app = FastAPI(
        title="logitd",
        version=version("logitd"),
        description=DESCRIPTION,
        lifespan=_lifespan,
        docs_url=None,
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.services = services
    for router in ROUTERS:
        app.include_router(router, dependencies=[Depends(refuse_unknown_options)])
    for router in LENIENT_ROUTERS:
        app.include_router(router)
    add_docs(app, services.settings)
    leave_errors_to_the_gate(app)
    return Gate(app, services)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    services: Services = app.state.services
    loop = asyncio.get_running_loop()

    def wake_waiters(job_id: str) -> None:
        loop.call_soon_threadsafe(services.waiters.wake, job_id)

    services.signals.listen(model=services.models.doubt, ended=wake_waiters)
    chores = [asyncio.create_task(services.models.keep_fresh()), asyncio.create_task(_keep_tidy(services))]
    if services.settings.warm_up:
        warming = (asyncio.to_thread(_finish_importing), services.helpers.run(_finish_importing))
        chores += map(asyncio.create_task, warming)
    try:
        yield
    finally:
        for chore in chores:
            chore.cancel()
        services.close()


def _finish_importing() -> None:
    """To call this, a helper imports every route. Arrow then imports pandas, where it is installed."""
    pa.array([0])


async def _keep_tidy(services: Services) -> None:
    while True:
        await asyncio.sleep(min(60, services.settings.orphan_grace_seconds))
        try:
            await asyncio.to_thread(sweep_local, services)
        except Exception:
            structlog.get_logger().warning("upkeep failed, and will be tried again", exc_info=True)
