import re

import pytest

from tests.support.examples import TOY_CSV
from tests.support.service import Api, Process, ok, refused

ROW = {"model": "toy", "X": [[1]]}


def operations(api):
    for path, methods in ok(api.get("/openapi.json"))["paths"].items():
        yield from ((method, re.sub(r"{\w+}", "x", path)) for method in methods)


@pytest.mark.parametrize("host", ["localhost", "localhost:80", "127.0.0.1:1", "[::1]:8000", "app.localhost"])
def test_local_names_need_no_key(api, host):
    ok(api.get("/models", headers={"Host": host, "Origin": f"http://{host}"}))


@pytest.mark.parametrize("header", ["Host", "Origin"])
@pytest.mark.parametrize(
    "value", ["example.test", "localhost.example.test", "127.0.0.1.example.test", "null", "["]
)
def test_other_names_are_refused_when_there_are_no_keys(api, header, value):
    refused(api.post("/predict", json=ROW, headers={header: value}), header, status=403)


def test_it_will_not_listen_beyond_loopback_with_no_keys(tmp_path):
    with Process(tmp_path / "data", "serve", "--host", "192.0.2.1") as refusing:
        assert refusing.process.wait(60) == 1
        assert "LOGITD_API_KEYS" in refusing.log and "--no-auth" in refusing.log


@pytest.mark.parametrize("key", [None, "wrong", "first-secre"])
def test_only_health_and_the_docs_are_open(keyed, key):
    with Api(keyed.url, key) as stranger:
        opened = {
            path for method, path in operations(stranger) if stranger.request(method, path).status_code != 401
        }
        assert opened == {"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"}
        assert stranger.get("/", follow_redirects=True).url.path == "/docs"
        reply = stranger.get("/metrics")
        refused(reply, "Bearer", status=401)
        assert reply.headers["www-authenticate"] == "Bearer"


def test_a_scoring_key_only_scores(keyed):
    dataset = keyed.api.upload(TOY_CSV.replace("x,", "x0,"))["id"]
    with Api(keyed.url, "scoring-secret") as scorer:
        allowed = {
            path for method, path in operations(scorer) if scorer.request(method, path).status_code != 403
        }
        assert {path for path in allowed if not path.startswith(("/v2", "/health"))} == {"/predict"}
        assert scorer.predict(**ROW)["labels"] == [1]
        refused(scorer.post("/predict", json={"model": "toy", "dataset": dataset}), "dataset", status=403)
    with Api(keyed.url, "second-secret") as owner:
        ok(
            owner.post(
                "/predict", json={"model": "toy", "dataset": dataset}, headers={"Host": "example.test"}
            )
        )


def test_only_a_full_key_is_told_a_models_levels(api, keyed):
    data = {"ward": ["Oncology", "Psychiatry"] * 4, "y": [0, 1, 0, 1, 0, 1, 1, 0]}
    export = api.get(f"/models/{api.train(data=data, target='y')['ref']}/export?format=json")
    ok(keyed.api.post("/models/import?name=wards", content=export.content), 201)
    tensor = {"name": "ward", "shape": [1], "datatype": "BYTES", "data": ["Surgery"]}
    requests = [
        ("/predict", {"json": {"model": "wards", "data": [{"ward": "Surgery"}]}}),
        ("/predict?model=wards", {"content": "ward\nSurgery\n", "headers": {"Content-Type": "text/csv"}}),
        ("/v2/models/wards/infer", {"json": {"inputs": [tensor]}}),
    ]
    with Api(keyed.url, "scoring-secret") as scorer:
        for path, request in requests:
            told, untold = (each.post(path, **request).text for each in (keyed.api, scorer))
            assert "Oncology" in told and "Surgery" in untold and "Oncology" not in untold
    ok(keyed.api.delete("/models/wards:1"), 204)
