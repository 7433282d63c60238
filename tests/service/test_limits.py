import json
import socket

import pytest

from logitd.http.protocol import MAX_HEAD_BYTES
from tests.support.examples import ENDLESS, TOY, YS
from tests.support.service import Service, ok, refused, wait_until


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


@pytest.mark.parametrize(
    "head",
    [
        b"NONSENSE\r\n\r\n",
        b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"GET / HTTP/1.1\r\nX-Long: ".ljust(MAX_HEAD_BYTES + 1, b"a"),
    ],
    ids=["malformed", "tunnel", "endless"],
)
def test_a_malformed_or_endless_head_is_refused(keyed, head):
    with (
        socket.create_connection(("127.0.0.1", keyed.port)) as connection,
        connection.makefile("rb") as reply,
    ):
        connection.sendall(head)
        assert json.loads(reply.read().partition(b"\r\n\r\n")[2])["status"] == 400


def test_a_job_fails_when_its_time_is_up(tmp_path):
    with Service(tmp_path / "data", max_job_seconds=1) as service:
        assert "LOGITD_MAX_JOB_SECONDS" in service.api.job(**ENDLESS)["error"]["detail"]


def test_an_ended_job_is_forgotten_but_not_its_model_or_its_key(tmp_path):
    with Service(tmp_path / "data", job_retention_seconds=3, orphan_grace_seconds=2) as service:
        api, key = service.api, {"Idempotency-Key": "kept"}
        kept, forgotten = ok(api.post("/train?wait=90", json=TOY, headers=key)), api.job(**TOY)
        wait_until(lambda: api.get(f"/jobs/{forgotten['id']}").status_code == 404, interval=0.1)
        assert ok(api.get(f"/models/{forgotten['model']}"))["job"] == forgotten["id"]
        assert ok(api.post("/train", json=TOY, headers=key)) == kept
