"""Two API replicas and two workers that share only PostgreSQL and a bucket."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.examples import FLIPPED, SLOPE, TOY, TOY_CSV, new_name, slow
from tests.support.service import ok, refused, wait_until
from tests.support.stacks import Stack


@pytest.fixture(scope="module")
def stack(tmp_path_factory, postgres, object_store):
    with Stack(tmp_path_factory.mktemp("scaled"), postgres, object_store, worker_timeout_seconds=6) as stack:
        # All start together on an empty database, so they race to migrate it.
        stack.apis, stack.workers = [stack.add_api() for _ in "12"], [stack.add_worker() for _ in "12"]
        for service in stack.apis:
            service.wait_until_ready()
        wait_until(lambda: all("worker started" in worker.log for worker in stack.workers))
        yield stack


@pytest.fixture
def apis(stack):
    return [service.api for service in stack.apis]


def test_every_replica_serves_what_any_worker_trained(stack, apis):
    first, second = apis
    dataset = first.upload(TOY_CSV)["id"]
    model = second.train(dataset=dataset, target="y")
    assert first.predict(model["ref"], dataset=dataset)["probabilities"] == pytest.approx(
        [0.25] * 4 + [0.75] * 4
    )
    assert f"datasets/{dataset}.arrow" in stack.stored_keys()
    ok(second.delete(f"/datasets/{dataset}"), 204)
    wait_until(lambda: not stack.stored_keys())


def test_concurrent_jobs_get_distinct_versions(apis):
    name = new_name()
    jobs = [apis[n % 2].submit(**TOY, model=name) for n in range(12)]
    assert {apis[0].finish(job)["model"] for job in jobs} == {f"{name}:{n}" for n in range(1, 13)}


def test_a_move_or_a_deletion_reaches_every_replica(apis):
    first, second = apis
    name = first.train(**TOY)["name"]
    first.train(**FLIPPED, model=name)
    assert second.predict(name, X=[[1]])["model"] == f"{name}:2"
    ok(first.put(f"/models/{name}/aliases/production", json={"version": 1}))
    wait_until(lambda: second.predict(name, X=[[1]])["model"] == f"{name}:1")
    assert second.predict(f"{name}:2", X=[[1]])
    ok(first.delete(f"/models/{name}:2"), 204)
    wait_until(lambda: second.post("/predict", json={"model": f"{name}:2", "X": [[1]]}).status_code == 404)


def test_more_moves_at_once_than_there_are_connections_all_succeed(apis):
    api = apis[0]
    name = api.train(**TOY)["name"]
    api.train(**FLIPPED, model=name)
    path = f"/models/{name}/aliases/production"
    with ThreadPoolExecutor(30) as callers:
        list(callers.map(lambda n: ok(api.put(path, json={"version": 1 + n % 2})), range(90)))
    moves = api.items(f"{path}/history")
    assert [move["previous_version"] for move in moves] == [move["version"] for move in moves[1:]] + [None]


def test_a_frozen_workers_job_is_taken_over_and_it_cannot_publish_on_waking(stack, apis):
    api = apis[0]
    job = api.submit(**slow(200_000))
    [frozen] = wait_until(lambda: [worker for worker in stack.workers if job["id"] in worker.log])
    frozen.process.send_signal(signal.SIGSTOP)
    try:
        job = api.finish(job)
    finally:
        frozen.process.send_signal(signal.SIGCONT)
    assert (job["status"], job["crashes"]) == ("succeeded", 1)
    wait_until(lambda: "job abandoned" in frozen.log)
    assert [version["ref"] for version in api.items(f"/models/{job['name']}/versions")] == [job["model"]]
    # Its slot is free again: with the other worker stopped, it takes the next long job.
    [other] = set(stack.workers) - {frozen}
    assert other.terminate() == 0
    assert api.job(**slow(20_000))["status"] == "succeeded"


def test_cached_models_score_through_an_outage_and_everything_recovers(stack, apis, postgres):
    api = apis[0]
    name = api.train(**TOY)["name"]
    api.predict(name, X=[[1]])
    job = api.submit(**slow(100_000))
    postgres.stop()
    try:
        assert api.predict(name, X=[[1]])["probabilities"] == pytest.approx([0.75])
        ok(api.get("/health/ready"))
        refused(api.post("/train", json=TOY), "database", status=503)
        assert "logitd_database_up 0.0" in api.get("/metrics").text
    finally:
        postgres.start()
    job = api.finish(job)
    assert (job["status"], job["crashes"]) == ("succeeded", 0)
    assert apis[1].train(**FLIPPED, model=name)["version"] == 2
    wait_until(lambda: api.predict(name, X=[[1]])["model"] == f"{name}:2")


def test_a_dump_and_a_copy_of_the_bucket_restore_everything(stack, apis, postgres, object_store, tmp_path):
    dataset = apis[0].upload(TOY_CSV)["id"]
    name = apis[0].train(dataset=dataset, target="y")["name"]
    ok(apis[0].put(f"/models/{name}/aliases/production", json={"version": 1}))
    with Stack(tmp_path, postgres, object_store) as restored:
        old, new, dump = stack.settings, restored.settings, tmp_path / "logitd.dump"
        subprocess.run([postgres.programs / "pg_dump", "-Fc", "-f", dump, old["database_url"]], check=True)
        source, target = (object_store.client(settings["storage_url"]) for settings in (old, new))
        for key in stack.stored_keys():
            target.put(key, source.get(key).bytes())
        subprocess.run([postgres.programs / "pg_restore", "-d", new["database_url"], dump], check=True)
        restored.add_worker()
        api = restored.add_api().wait_until_ready().api
        assert api.predict(f"{name}@production", data=[{"x": 1}])["probabilities"] == pytest.approx([0.75])
        model = api.train(model=name, dataset=dataset, target="y")
        assert (model["version"], model["beta"]) == (2, pytest.approx([SLOPE]))
