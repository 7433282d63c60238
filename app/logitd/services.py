"""What a route is given to work with.

No call to the database or the store runs on the event loop's own threads, which score. Those that need
only the database share FastAPI's threads with the plain routes. Reading and writing stored files have theirs.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from logitd.platform.backend import Backend, open_backend
from logitd.platform.processes.budget import Budget
from logitd.platform.processes.helpers import Helpers
from logitd.platform.processes.ledger import Ledger, api_row
from logitd.platform.queue import JobQueue
from logitd.platform.settings import MIB, Settings
from logitd.platform.waiting import Waiters
from logitd.registry.cache import ModelCache

_FIRST_USE_BYTES = 24 * MIB


@dataclass(frozen=True)
class Services(Backend):
    budget: Budget
    models: ModelCache
    queue: JobQueue
    helpers: Helpers
    waiters: Waiters = field(default_factory=Waiters)
    _readers: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(8, "readers"))
    _writers: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(8, "writers"))

    async def reading_files[T, *Arguments](
        self, call: Callable[[*Arguments], T], *arguments: *Arguments
    ) -> T:
        return await asyncio.wrap_future(self._readers.submit(lambda: call(*arguments)))

    async def writing_files[T, *Arguments](
        self, call: Callable[[*Arguments], T], *arguments: *Arguments
    ) -> T:
        return await asyncio.wrap_future(self._writers.submit(lambda: call(*arguments)))

    def close(self) -> None:
        self.helpers.close()
        super().close()


def open_services(settings: Settings, ledger: Ledger, index: int) -> Services:
    """For the API process with that index."""
    backend, budget = open_backend(settings), Budget(ledger, api_row(index))
    budget.enter(_FIRST_USE_BYTES)
    return Services(
        **vars(backend),
        budget=budget,
        models=ModelCache(backend, budget),
        queue=JobQueue(backend.database),
        helpers=Helpers(settings, ledger, api_row(index) + 1),
    )


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


ServicesDep = Annotated[Services, Depends(_services)]
