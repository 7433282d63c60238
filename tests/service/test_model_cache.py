import asyncio
import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from logitd.jobs.spec import stored_spec
from logitd.platform.database.migrate import migrate
from logitd.platform.problems import as_problem
from logitd.platform.processes.budget import Budget
from logitd.platform.processes.ledger import Ledger
from logitd.registry import cache as caches
from logitd.registry.cache import ModelCache
from logitd.registry.document import BYTES_IN_MEMORY, Document
from logitd.registry.version import model_of
from logitd.registry.versions import pack, publish
from logitfit.data import Examples, Matrix
from logitfit.errors import NewerFormatError
from logitfit.inputs.schema import CategoryFeature, NumberFeature
from logitfit.model.records import Covariance
from logitfit.training import train
from logitfit.values.facts import facts_of
from tests.support.examples import TOY, YS
from tests.support.service import wait_until


@pytest.fixture(scope="module")
def model():
    return train(Examples(Matrix(np.array(TOY["X"], dtype=float)), YS))


def new_cache(backend, most_refs, most_bytes, **others):
    limits = {"max_cached_models": most_refs, "max_cached_model_bytes": most_bytes, **others}
    backend = replace(backend, settings=backend.settings.model_copy(update=limits))
    return ModelCache(backend, Budget(Ledger(2**40), 0))


def test_a_change_is_noticed_even_if_its_signal_is_lost(backend, model):
    migrate(backend.database)
    cache = new_cache(backend, most_refs=4, most_bytes=2**20)

    async def scenario():
        checking = asyncio.create_task(cache.keep_fresh())
        publish(backend, "m", pack(model))
        first, again = await asyncio.gather(cache.get("m"), cache.get("m"))
        assert first is again is cache.fetch("m:1") and cache.model(first) == model
        publish(backend, "m", pack(model))
        await asyncio.to_thread(wait_until, lambda: cache.fetch("m").ref == "m:2")
        checking.cancel()

    asyncio.run(scenario())
    wait_until(lambda: not backend.database.pool.checkedout())


@pytest.mark.parametrize(("most_refs", "most_models"), [(2, 9), (9, 2)])
def test_the_least_recently_used_ref_makes_room(backend, model, most_refs, most_models):
    migrate(backend.database)
    cache = new_cache(backend, most_refs, most_models * len(pack(model).document))
    refs = [publish(backend, "m", pack(model)) for _ in range(3)]
    for ref in (refs[0], refs[1], refs[0], refs[2]):
        cache.fetch(ref)
    assert [bool(cache.cached(ref)) for ref in refs] == [True, False, True]


def test_a_model_bigger_than_the_cache_is_still_kept(backend, model):
    migrate(backend.database)
    cache = new_cache(backend, most_refs=9, most_bytes=1)
    assert cache.fetch(publish(backend, "m", pack(model))) is cache.cached("m:1")


def test_covariances_count_towards_the_cache_and_are_unloaded_on_demand(backend, model, monkeypatch):
    migrate(backend.database)
    monkeypatch.setattr(caches, "_IN_USE_SECONDS", 0)
    large = pack(replace(model, covariance=replace(model.covariance, centred=[1 / 3] * 50_000)))
    size = len(large.document)
    refs = [publish(backend, "m", large) for _ in range(4)]

    on_disk = new_cache(backend, most_refs=9, most_bytes=2 * size)
    for ref in refs:
        on_disk.fetch(ref)
    assert len(on_disk) == 2

    cache = new_cache(backend, most_refs=9, most_bytes=9 * size, memory_limit=4 * BYTES_IN_MEMORY * 2 * size)
    for ref in refs:
        cache.model(version := cache.fetch(ref))
        version.document.covariance()
    assert [bool(cache.cached(ref)) for ref in refs] == [False, False, True, True]
    asyncio.run(cache.unload_large())
    assert not version.has(model_of) and cache.model(cache.cached(refs[-1])).beta == model.beta


def test_a_wide_model_reads_back_as_it_was_stored(backend, model, monkeypatch):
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
        covariance=Covariance(type="model", std_errors=[None, 0.1], centred=[1 / 3, -1e-300, 7.0]),
    )
    monkeypatch.setattr("logitd.registry.versions._PART_BYTES", 100_000)
    migrate(backend.database)
    cache = new_cache(backend, 9, 2**30)
    document = cache.fetch(publish(backend, "m", pack(wide))).document
    assert document.content.read_bytes() == pack(wide).document
    for each in (document, Document(pack(wide).document, document.size)):
        assert each.model() == replace(wide, covariance=replace(wide.covariance, centred=[]))
        assert each.covariance() == wide.covariance
    del cache, document
    wait_until(lambda: not list(backend.storage.scratch_folder.iterdir()))


def stored_as(model, **changes):
    fields = {
        name: value
        for name, value in (json.loads(pack(model).document) | changes).items()
        if value != "absent"
    }
    return Document(content := json.dumps(fields).encode(), len(content))


@pytest.mark.parametrize("format_version", [1, 2])
def test_a_model_stored_with_no_terms_gets_each_input_as_it_is(model, format_version):
    assert stored_as(model, format_version=format_version, terms="absent", family="absent").model() == model


def test_what_a_later_release_stored_is_named_as_such(model):
    field = pa.field("x", pa.float64(), metadata={"logitfit": '{"type": "number", "novelty": 1}'})
    for read in (
        stored_as(model, format_version=3, classes=["a"]).model,
        lambda: stored_spec(b'{"novelty": 1}'),
        lambda: facts_of(field),
    ):
        with pytest.raises(NewerFormatError) as raised:
            read()
        assert as_problem(raised.value).status == 409 and "later release" in str(raised.value)
