import pytest

from tests.support.examples import TOY, YS
from tests.support.service import ok, refused


@pytest.mark.parametrize(
    ("path", "content_type", "size", "variable"),
    [
        ("/train", "text/csv", 100_001, "LOGITD_MAX_JSON_BYTES"),
        ("/predict", "application/json", 100_001, "LOGITD_MAX_JSON_BYTES"),
        ("/models/import", "application/json", 100_001, "LOGITD_MAX_JSON_BYTES"),
        ("/predict?model=toy", "text/csv", 200_001, "LOGITD_MAX_UPLOAD_BYTES"),
        ("/datasets", "text/csv", 200_001, "LOGITD_MAX_UPLOAD_BYTES"),
    ],
)
@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_its_limit_is_refused(keyed, path, content_type, size, variable, chunked):
    content = iter([b" " * 1000] * (size // 1000) + [b" "]) if chunked else b" " * size
    refused(
        keyed.api.post(path, content=content, headers={"Content-Type": content_type}), variable, status=413
    )
    assert list((keyed.data_dir / "scratch").iterdir()) == []


def test_too_many_rows_terms_or_levels_of_nesting(keyed):
    refused(keyed.api.post("/train", json={"X": TOY["X"] * 200, "y": YS * 200}), "1,000 rows", status=413)
    refused(
        keyed.api.post("/train", json={"X": [row * 4 for row in TOY["X"]], "y": YS}), "4 terms", status=413
    )
    assert keyed.api.post("/train", content=b'{"X":' + b"[" * 40_000 + b"]" * 40_000 + b"}").status_code in (
        413,
        422,
    )


def test_a_full_queue_says_when_to_try_again_but_still_honours_a_retry(keyed):
    api, key = keyed.api, {"Idempotency-Key": "retried"}
    jobs = [ok(api.post("/train", json=TOY, headers=key), 202), api.submit(**TOY)]
    reply = api.post("/train", json=TOY)
    refused(reply, "queue is full", status=429)
    assert int(reply.headers["retry-after"]) > 0
    assert ok(api.post("/train", json=TOY, headers=key), 202)["id"] == jobs[0]["id"]
    assert "logitd_queue_depth 2.0" in api.get("/metrics").text
    ok(api.post(f"/jobs/{jobs.pop()['id']}/cancel"))
    for job in [*jobs, api.submit(**TOY)]:
        ok(api.post(f"/jobs/{job['id']}/cancel"))
    assert list((keyed.data_dir / "files/inputs").iterdir()) == []
