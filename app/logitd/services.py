"""What a route is given to work with."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from logitd.backend import Backend, open_backend
from logitd.jobs.queue import JobQueue
from logitd.jobs.waiting import Waiters
from logitd.models.cache import ModelCache
from logitd.processes import Helpers
from logitd.settings import Settings


@dataclass(frozen=True)
class Services(Backend):
    models: ModelCache
    queue: JobQueue
    helpers: Helpers
    waiters: Waiters = field(default_factory=Waiters)

    def close(self) -> None:
        self.helpers.close()
        super().close()


def open_services(settings: Settings) -> Services:
    backend = open_backend(settings)
    models = ModelCache(backend.database, settings.max_cached_models, settings.max_cached_model_bytes)
    return Services(
        **vars(backend), models=models, queue=JobQueue(backend.database), helpers=Helpers(settings)
    )


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services)]
