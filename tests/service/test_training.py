import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from logitd.jobs.schemas import TITANIC
from tests.support.examples import ENDLESS, FLIPPED, SLOPE, TOY, TOY_CSV, YS, new_name
from tests.support.service import ok, refused, wait_until


def running(api, job):
    def progress():
        now = ok(api.get(f"/jobs/{job['id']}"))
        assert now["status"] in ("queued", "running"), now
        return now["progress"]["iteration"] and now

    return wait_until(progress)


def test_a_job_is_accepted_and_becomes_a_version(api):
    name = new_name()
    reply = api.post("/train", json={**TOY, "model": name})
    accepted = ok(reply, 202)
    assert (accepted["status"], accepted["model"]) == ("queued", None)
    assert reply.headers["location"] == f"/jobs/{accepted['id']}"
    job = api.finish(accepted)
    assert (job["status"], job["model"], job["progress"]["fraction"]) == ("succeeded", f"{name}:1", 1)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    model = ok(api.get(f"/models/{name}"))
    assert model["beta"] == pytest.approx([SLOPE]) and model["job"] == job["id"]
    assert model["timings"]["total"] >= model["timings"]["queued"] + model["timings"]["fit"] > 0
    assert api.predict(name, X=[[1]])["probabilities"] == pytest.approx([0.75])


def test_the_documented_example_gives_rs_fit(api):
    model = api.train(**{**TITANIC, "model": new_name()})
    assert dict(zip(model["terms"], model["beta"], strict=True)) == pytest.approx(
        {
            "Class[2nd]": -1.0181,
            "Class[3rd]": -1.7778,
            "Class[Crew]": -0.8577,
            "Sex[Male]": -2.4201,
            "Age[Child]": 1.0615,
        },
        abs=1e-4,
    )
    assert model["data"]["total_weight"] == 2201


def test_a_big_body_gives_the_same_model(api):
    assert api.train(X=TOY["X"] * 30_000, y=YS * 30_000)["beta"] == pytest.approx([SLOPE])
    refused(
        api.post("/train", json={"X": TOY["X"] * 30_000, "y": YS * 30_000, "epoch": 1}), "epoch", "Unknown"
    )


def test_null_means_the_default(api):
    model = api.train(**TOY, model=None, exclude=None, hyperparameters={"penalty": None})
    assert model["estimator"] == "mle" and re.fullmatch(r"model-\w+:1", model["ref"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"hyperparameters": {"C": 1}}, ["hyperparameters.C", "penalty", "standardize"]),
        ({"C": 1}, ["`penalty`"]),
        ({"hyperparameters": {"penalty": "l2"}}, ["l1_ratio", "ridge"]),
        ({"hyperparameters": {"penalty": "l1"}}, ["l1_ratio", "lasso"]),
        ({"hyperparameters": {"penalty": "high"}}, ["hyperparameters.penalty: ", "number, or 'cv'"]),
        ({"hyperparameters": {"learning_rat": None}}, ["hyperparameters.learning_rat", "Unknown"]),
        ({"hyperparameters": {"estimator": "firth", "penalty": 1}}, ["firth", "drop the penalty"]),
        ({"hyperparameters": {"epochs": 10**7 + 1}}, ["LOGITD_MAX_EPOCHS"]),
        ({"epochs": 5}, ["inside `hyperparameters`"]),
        ({"validation": {"folds": 9}}, ["folds"]),
        ({"model": "no spaces"}, ["model"]),
        ({"y": YS[:7]}, ["7", "8"]),
        ({f"secret{n}": "x" * 1000 for n in range(500)}, ["secret0"]),
    ],
)
def test_a_bad_request_is_refused_before_a_job_exists(api, change, words):
    name = new_name()
    reply = api.post("/train", json={**TOY, "model": name, **change})
    refused(reply, *words)
    assert len(reply.json()["errors"]) <= 20 and "xxx" not in reply.text
    assert api.items("/jobs", model=name) == []


@pytest.mark.parametrize("body", [b"", b"[]", b"{", b"\xff", b'{"X": [[NaN]]}', b'{"model": "\\ud800"}'])
def test_a_body_that_is_no_request_is_refused(api, body):
    refused(api.post("/train", content=body))


def test_a_fit_that_fails_says_why_and_saves_nothing(api):
    name = new_name()
    job = api.job(X=[[0], [1], [2], [3]], y=[0, 0, 1, 1], model=name, hyperparameters={"estimator": "mle"})
    assert (job["status"], job["model"], job["error"]["status"]) == ("failed", None, 422)
    assert "x0" in job["error"]["detail"]
    refused(api.get(f"/models/{name}"), name, status=404)


def test_one_key_makes_one_job_however_many_race(api):
    name, key = new_name(), {"Idempotency-Key": new_name()}
    body = json.dumps({**TOY, "model": name})
    with ThreadPoolExecutor(6) as callers:
        jobs = list(
            callers.map(lambda _: ok(api.post("/train", content=body, headers=key), 200, 202), range(6))
        )
    assert api.finish(jobs[0])["model"] == f"{name}:1"
    assert (
        {job["id"] for job in jobs}
        == {job["id"] for job in api.items("/jobs", model=name)}
        == {jobs[0]["id"]}
    )
    assert ok(api.post("/train", content=body, headers=key))["status"] == "succeeded"
    refused(api.post("/train", json={**FLIPPED, "model": name}, headers=key), "Idempotency-Key")


def test_a_long_job_shows_progress_lets_short_ones_by_and_can_be_cancelled(api, service):
    long_job, waiting = api.submit(**ENDLESS), api.submit(**ENDLESS)
    first = running(api, long_job)["progress"]
    assert api.job(**TOY)["status"] == "succeeded"
    wait_until(lambda: first["fraction"] < running(api, long_job)["progress"]["fraction"] < 1)
    assert ok(api.get(f"/jobs/{long_job['id']}?wait=0.1"))["status"] == "running"
    assert (service.data_dir / f"files/inputs/{long_job['id']}.arrow").exists()
    with ThreadPoolExecutor(1) as watcher:
        watched = watcher.submit(api.finish, long_job)
        for job in (waiting, long_job):
            assert ok(api.post(f"/jobs/{job['id']}/cancel"))["status"] == "cancelled"
            assert not (service.data_dir / f"files/inputs/{job['id']}.arrow").exists()
        assert watched.result()["status"] == "cancelled"
    wait_until(lambda: f'"job": "{long_job["id"]}", "event": "job abandoned"' in service.log)
    refused(api.get(f"/models/{long_job['name']}"), status=404)


def test_cancelling_an_ended_job_changes_nothing(api, service):
    job = api.job(**TOY)
    assert ok(api.post(f"/jobs/{job['id']}/cancel")) == job
    wait_until(lambda: not (service.data_dir / f"files/inputs/{job['id']}.arrow").exists())
    refused(api.post("/jobs/nothing/cancel"), "nothing", status=404)


def test_a_deleted_data_set_is_kept_until_its_job_ends(api, service):
    blocker, dataset = api.submit(**ENDLESS), api.upload(TOY_CSV)["id"]
    job = api.submit(dataset=dataset, target="y", hyperparameters={"epochs": 300_000, "learning_rate": 1})
    ok(api.delete(f"/datasets/{dataset}"), 204)
    refused(api.post("/train", json={"dataset": dataset, "target": "y"}), dataset, status=404)
    assert ok(api.get(f"/jobs/{job['id']}"))["status"] == "queued"
    ok(api.post(f"/jobs/{blocker['id']}/cancel"))
    assert api.finish(job)["status"] == "succeeded"
    wait_until(lambda: not (service.data_dir / f"files/datasets/{dataset}.arrow").exists())


def test_jobs_are_listed_newest_first_a_page_at_a_time(api):
    name = new_name()
    jobs = [api.submit(**TOY, model=name) for _ in range(5)]
    assert sorted(api.finish(job)["model"] for job in jobs) == [f"{name}:{n}" for n in range(1, 6)]
    listed = api.items("/jobs", model=name, status="succeeded", limit=2)
    assert [job["id"] for job in listed] == [job["id"] for job in reversed(jobs)]
