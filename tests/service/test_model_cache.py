import asyncio
from dataclasses import replace

import numpy as np
import pytest

from logitd.database.migrate import migrate
from logitd.models.cache import ModelCache
from logitd.models.service import pack, publish
from logitd.models.version import read_model
from logitfit.data import Examples, Matrix
from logitfit.features.schema import CategoryFeature, NumberFeature
from logitfit.training import train
from tests.support.examples import TOY, YS
from tests.support.service import wait_until


@pytest.fixture(scope="module")
def model():
    return train(Examples(Matrix(np.array(TOY["X"], dtype=float)), YS))


def test_a_change_is_noticed_even_if_its_signal_is_lost(backend, model):
    migrate(backend.database)
    cache = ModelCache(backend.database, most_refs=4, most_bytes=2**20)

    async def scenario():
        checking = asyncio.create_task(cache.keep_fresh())
        publish(backend, "m", model)
        first, again = await asyncio.gather(cache.get("m"), cache.get("m"))
        assert first is again is cache.fetch("m:1") and first.model == model
        publish(backend, "m", model)
        await asyncio.to_thread(wait_until, lambda: cache.fetch("m").ref == "m:2")
        checking.cancel()

    asyncio.run(scenario())


@pytest.mark.parametrize(("most_refs", "most_models"), [(2, 9), (9, 2)])
def test_the_least_recently_used_ref_makes_room(backend, model, most_refs, most_models):
    migrate(backend.database)
    cache = ModelCache(backend.database, most_refs, most_models * len(pack(model).document))
    refs = [publish(backend, "m", model).ref for _ in range(3)]
    for ref in (refs[0], refs[1], refs[0], refs[2]):
        cache.fetch(ref)
    assert [bool(cache.cached(ref)) for ref in refs] == [True, False, True]


def test_a_model_bigger_than_the_cache_is_still_kept(backend, model):
    migrate(backend.database)
    cache = ModelCache(backend.database, most_refs=9, most_bytes=1)
    assert cache.fetch(publish(backend, "m", model).ref) is cache.cached("m:1")


def test_a_wide_model_reads_back_as_it_was_stored(model):
    features = [NumberFeature(name=f"x{n}", mean=n / 7) for n in range(5000)]
    features.append(NumberFeature(name="when", type="date", mean=1e300, date_format="%d/%m/%Y"))
    features.append(CategoryFeature(name="größe", levels=["a", "\0"], shares=[0.5, 0.5], reference="a"))
    wide = replace(
        model,
        schema=replace(model.schema, features=features, offset="shift"),
        beta=np.random.default_rng(0).standard_normal(len(features)).tolist(),
        hyperparameters=replace(model.hyperparameters, bounds={"x0": (None, 1.0)}),
        positive=True,
        negative="no",
    )
    document = pack(wide).document
    assert read_model(document) == wide and pack(read_model(document)).document == document
