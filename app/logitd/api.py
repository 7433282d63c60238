"""The HTTP application."""

import asyncio
import itertools
import os
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version

import pyarrow as pa
import structlog
from fastapi import Depends, FastAPI
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp

from logitd.aliases.routes import router as aliases
from logitd.datasets.routes import router as datasets
from logitd.evaluations.routes import router as evaluations
from logitd.exports.routes import router as exports
from logitd.health.routes import router as health
from logitd.http.docs import DESCRIPTION, add_docs
from logitd.http.errors import leave_errors_to_the_gate
from logitd.http.gate import Gate
from logitd.http.queries import refuse_unknown_options
from logitd.inference_protocol.routes import router as inference_protocol
from logitd.jobs.routes import router as jobs
from logitd.models.routes import router as models
from logitd.platform.files import sweep_local
from logitd.platform.processes.budget import UNCLAIMED_BYTES, give_back
from logitd.platform.processes.ledger import resident
from logitd.predictions.routes import router as predictions
from logitd.services import Services
from logitfit.base.threads import CORES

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
    loop.set_default_executor(ThreadPoolExecutor(CORES + 4, "scoring"))
    work = [services.models.keep_fresh(), services.waiters.keep_watch(services.database)]
    work += [_keep_tidy(services), _keep_lean(services)]
    if services.settings.warm_up:
        work += [asyncio.to_thread(_finish_importing), services.helpers.run(_finish_importing)]
    chores = list(map(asyncio.create_task, work))
    try:
        # Callers wait on the socket meanwhile, and the first is answered by a service that can train.
        while services.budget.ledger.awaits_worker:
            await asyncio.sleep(0.02)
        yield
    finally:
        for chore in chores:
            chore.cancel()
        services.close()


def _finish_importing() -> None:
    """To call this, a helper imports every route. Arrow then imports pandas, where it is installed."""
    pa.array([0])


async def _keep_lean(services: Services) -> None:
    """Gives memory back once it is no longer used, and sooner if a task is waiting for it."""
    lean = resident(os.getpid())
    for second in itertools.count():
        await asyncio.sleep(1)
        services.helpers.retire_idle()
        if services.budget.ledger.is_short:
            await services.models.unload_large()
        if second % 5 == 0 and resident(os.getpid()) > lean + UNCLAIMED_BYTES:
            await asyncio.to_thread(give_back)
            lean = resident(os.getpid())
        lean = min(lean, resident(os.getpid()))


async def _keep_tidy(services: Services) -> None:
    while True:
        await asyncio.sleep(min(60, services.settings.orphan_grace_seconds))
        try:
            await run_in_threadpool(sweep_local, services)
        except Exception:
            structlog.get_logger().warning("upkeep failed, and will be tried again", exc_info=True)
