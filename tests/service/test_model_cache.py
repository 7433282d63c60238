import asyncio

import numpy as np
import pytest

from logitd.database.migrate import migrate
from logitd.models.cache import ModelCache
from logitd.models.service import publish
from logitfit.data import Examples, Matrix
from logitfit.training import train
from tests.support.examples import TOY, YS
from tests.support.service import wait_until


@pytest.fixture(scope="module")
def model():
    return train(Examples(Matrix(np.array(TOY["X"], dtype=float)), YS))


def test_a_change_is_noticed_even_if_its_signal_is_lost(backend, model):
    migrate(backend.database)
    cache = ModelCache(backend.database, capacity=4)

    async def scenario():
        checking = asyncio.create_task(cache.keep_fresh())
        publish(backend, "m", model)
        first, again = await asyncio.gather(cache.get("m"), cache.get("m"))
        assert first is again is cache.fetch("m:1") and first.model == model
        publish(backend, "m", model)
        await asyncio.to_thread(wait_until, lambda: cache.fetch("m").ref == "m:2")
        checking.cancel()

    asyncio.run(scenario())


def test_the_least_recently_used_ref_makes_room(backend, model):
    migrate(backend.database)
    cache = ModelCache(backend.database, capacity=2)
    refs = [publish(backend, "m", model).ref for _ in range(3)]
    for ref in (refs[0], refs[1], refs[0], refs[2]):
        cache.fetch(ref)
    assert [bool(cache.cached(ref)) for ref in refs] == [True, False, True]
