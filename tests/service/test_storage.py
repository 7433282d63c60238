import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from logitd.platform import files
from logitd.platform.backend import open_backend
from logitd.platform.database.migrate import NewerDatabaseError, migrate
from logitd.platform.database.tables import datasets, metadata
from logitd.platform.settings import Settings
from tests.drills.store_folder import STORED, copy_folder
from tests.support.examples import SLOPE, TOY, TOY_CSV, YS
from tests.support.service import Process, Service, ok, refused


def test_racing_migrations_give_the_declared_tables(backend):
    with ThreadPoolExecutor(3) as replicas:
        list(replicas.map(migrate, [backend.database] * 3))
    with backend.database.connect() as connection:
        ours = {"include_name": lambda name, kind, _: kind != "table" or name in metadata.tables}
        assert compare_metadata(MigrationContext.configure(connection, opts=ours), metadata) == []


def test_a_database_from_a_later_release_is_left_alone(backend):
    migrate(backend.database)
    with backend.database.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(NewerDatabaseError):
        migrate(backend.database)


def test_the_sweep_takes_only_what_is_old_and_unclaimed(backend):
    migrate(backend.database)
    storage = backend.storage
    with backend.database.begin() as connection:
        connection.execute(datasets.insert().values(id="recorded", created_at=0, document={}))
    with storage.scratch() as in_use:
        for key in (
            "datasets/recorded.arrow",
            "datasets/orphan.arrow",
            "inputs/orphan.arrow",
            "inputs/young.arrow",
        ):
            (in_use / "file").touch()
            storage.put(key, in_use / "file")
            if "young" not in key:
                os.utime(storage.path(key), (0, 0))
        (abandoned := storage.scratch_folder / "abandoned").mkdir()
        for folder in (in_use, abandoned):
            os.utime(folder, (0, 0))
        files.sweep(backend)
        assert list(storage.scratch_folder.iterdir()) == [in_use]
    assert [*storage.listing("datasets"), *storage.listing("inputs")] == [
        "datasets/recorded.arrow",
        "inputs/young.arrow",
    ]


def test_a_worker_given_the_wrong_database_deletes_no_files(backend, tmp_path):
    migrate(backend.database)
    files.sweep(backend)
    storage, [ours] = backend.storage, backend.storage.listing("owners")
    (tmp_path / "file").touch()
    os.utime(tmp_path / "file", (0, 0))
    storage.put("datasets/old.arrow", tmp_path / "file")
    with closing(open_backend(Settings(data_dir=tmp_path / "wrong", database_url=None))) as wrong:
        migrate(wrong.database)
        for sweeper in (replace(wrong, storage=storage), backend):
            files.sweep(sweeper)
            assert list(storage.listing("datasets")) == ["datasets/old.arrow"]
    [theirs] = storage.listing("owners").keys() - {ours}
    storage.delete(theirs)
    files.sweep(backend)
    assert not storage.listing("datasets")


def assert_holds(now, then):
    """A later release may add fields, and no more."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_holds(now[name], value)
    elif isinstance(then, list):
        for item, value in zip(now, then, strict=True):
            assert_holds(item, value)
    else:
        assert now == (pytest.approx(then, rel=1e-9) if isinstance(then, float) else then)


def test_format_1_reads_values_as_it_did(tmp_path):
    """Its model has merged codes, `NICE` beside `Nice`, years from 1969, and no note of its % column."""
    shutil.unpack_archive(STORED / "spellings/format-1.zip", tmp_path / "data")
    with Service(tmp_path / "data") as service:
        api, exported = service.api, json.loads((tmp_path / "data/export.json").read_text())
        imported = ok(api.post("/models/import?name=imported", json=exported), 201)
        assert imported["metrics"] == exported["metrics"]
        again = ok(
            api.post("/models/import?name=again", content=api.get("/models/spelt/export").content), 201
        )
        assert again["metrics"] == exported["metrics"]
        for request, answer in json.loads((tmp_path / "data/answers.json").read_text()):
            for name in ("spelt", "imported", "again"):
                assert_holds(ok(api.post("/predict", json=request["json"] | {"model": name})), answer)
        [dataset], [queued] = api.items("/datasets"), api.items("/jobs", model="queued")
        retrained = api.train(dataset=dataset["id"], target="y", features=["dose", "town", "born"])
        assert retrained["terms"] == ["dose", "town[Nice]", "town[(missing)]", "born"]
        assert ok(api.get(f"/models/{api.finish(queued)['model']}"))["weight_type"] == "sampling"


@pytest.mark.parametrize("archive", sorted(STORED.glob("*.zip")), ids=lambda path: path.stem)
def test_every_releases_data_folder_opens_whole(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path / "data")
    with Service(tmp_path / "data", "--no-worker") as service:
        for request, answer in json.loads((tmp_path / "data/answers.json").read_text()):
            assert_holds(ok(service.api.request(**request)), answer)
        with Process(tmp_path / "data", "worker"):
            [queued] = service.api.items("/jobs", model="queued")
            assert service.api.finish(queued)["model"] == "queued:1"
            assert service.api.predict("queued", X=[[1]])["probabilities"] == pytest.approx([0.75])
            assert service.api.train(**TOY, model="loans")["version"] == 4


@pytest.mark.skipif(not psutil.LINUX, reason="sets another process's limits")
def test_a_live_backup_restores_and_then_survives_a_full_disk(api, service, tmp_path):
    dataset = api.upload(TOY_CSV)["id"]
    name = api.train(dataset=dataset, target="y")["name"]
    copy_folder(service.data_dir, tmp_path / "data")
    with Service(tmp_path / "data") as restored:
        api = restored.api
        assert api.train(dataset=dataset, target="y", model=name)["version"] == 2
        # No file may now grow past 1 MiB, which fails a write as a full disk does.
        limit = psutil.Process(restored.process.pid).rlimit
        before, big = limit(psutil.RLIMIT_FSIZE), {"X": TOY["X"] * 30_000, "y": YS * 30_000}
        limit(psutil.RLIMIT_FSIZE, (2**20, before[1]))
        refused(api.post("/train", json=big), "disk is full", status=507)
        refused(api.post("/datasets", content=TOY_CSV + "1,1\n" * 400_000), "disk is full", status=507)
        assert api.predict(f"{name}:1", data=[{"x": 1}])["probabilities"] == pytest.approx([0.75])
        limit(psutil.RLIMIT_FSIZE, before)
        assert list((restored.data_dir / "scratch").iterdir()) == []
        assert api.train(**big)["beta"] == pytest.approx([SLOPE])
