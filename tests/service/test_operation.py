import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.examples import ENDLESS, TOY
from tests.support.service import Api, Process, Service, ok, refused, wait_until


def metric(api, name, **labels):
    samples = (
        sample
        for family in text_string_to_metric_families(api.get("/metrics").text)
        for sample in family.samples
    )
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_metrics_count_requests_rows_and_jobs(api):
    def read():
        return [
            metric(api, "logitd_request_duration_seconds_count", route="/predict", status="200"),
            metric(api, "logitd_request_duration_seconds_count", route="/models/{ref}"),
            metric(api, "logitd_rows_scored_total"),
            metric(api, "logitd_jobs_total", status="succeeded"),
        ]

    before = read()
    api.predict(api.train(**TOY)["ref"], X=[[0], [1], [1]])
    assert [now - then for now, then in zip(read(), before, strict=True)] == [1, 1, 3, 1]
    assert metric(api, "logitd_live_workers") == 1
    wait_until(lambda: metric(api, "logitd_compiles_total") > 0)


def test_metrics_add_up_across_api_processes(tmp_path):
    with Service(tmp_path / "data", "--no-worker", "--api-processes", "2") as service:
        parent, sent = psutil.Process(service.process.pid), 0
        for stopped in (True, False):
            # With the first process stopped, the other one has to answer.
            parent.send_signal(signal.SIGSTOP if stopped else signal.SIGCONT)
            for _ in range(10):
                with Api(service.url) as caller:
                    sent += caller.get("/models").is_success
        assert sent == 20
        wait_until(
            lambda: metric(service.api, "logitd_request_duration_seconds_count", route="/models") == 20
        )


def test_logs_are_json_with_request_ids_and_no_values_or_keys(keyed):
    body = {"data": {"x": [1, 2, 3], "y": ["private-a", "private-b", "private-c"]}, "target": "y"}
    reply = keyed.api.post("/train?missing_values=private-d", json=body, headers={"X-Request-ID": "trace-1"})
    refused(reply, "private-a")
    assert reply.headers["x-request-id"] == "trace-1"
    generated = {
        keyed.api.get("/health/live", headers={"X-Request-ID": "a b"}).headers["x-request-id"] for _ in "12"
    }
    assert len(generated) == 2
    wait_until(lambda: "trace-1" in keyed.log)
    [line] = [line for line in map(json.loads, keyed.log.splitlines()) if line.get("request_id") == "trace-1"]
    assert (line["path"], line["status"]) == ("/train", 422)
    assert "private" not in keyed.log and "secret" not in keyed.log


@pytest.mark.parametrize(
    "fault",
    [
        "try: float('private')\nexcept ValueError: structlog.get_logger().error('failed', exc_info=True)",
        "threading.Thread(target=float, args=['private']).start()",
    ],
    ids=["caught", "in a thread"],
)
def test_an_unexpected_error_is_logged_without_its_message(fault):
    script = (
        "import structlog, threading\n"
        "from logitd.platform.logs import configure_logs; from logitd.platform.settings import Settings\n"
        f"configure_logs(Settings())\n{fault}"
    )
    logged = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    assert json.loads(logged)["error"] == "builtins.ValueError" and "private" not in logged


@pytest.mark.skipif(not psutil.LINUX, reason="reads memory maps")
def test_the_api_process_has_no_jax_and_the_worker_yields_to_it(api, service):
    api.predict(api.train(**TOY)["ref"], X=[[1]])
    main, worker = service.family()[0], service.worker()
    assert not any("jaxlib" in part.path for part in main.memory_maps())
    assert main.nice() < worker.nice() <= main.nice() + 3


def test_unknown_routes_and_methods_are_problems(api):
    refused(api.get("/nothing"), "/docs", status=404)
    refused(api.get("/models/%00"), status=404)
    refused(api.get("/train"), status=405)
    refused(api.get("/jobs?limit=0"), "limit")


@pytest.mark.parametrize("padding", [0, 90_000])
def test_a_client_that_offers_http2_is_answered_in_http1(keyed, padding):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    body = json.dumps({"model": "toy", "X": [[1]]}).encode() + b" " * padding
    for content in (body, iter([body[:9], body[9:]])):
        reply = ok(keyed.api.post("/predict", content=content, headers=offer))
        assert reply["probabilities"] == pytest.approx([0.75])
    ok(keyed.api.get("/models", headers=offer))


def test_a_bad_setting_or_a_busy_port_is_one_clear_line(tmp_path, service):
    for settings, word in [
        ({"max_rows": "many"}, "LOGITD_MAX_ROWS"),
        ({"database_url": "postgresql://logitd:private/"}, "LOGITD_DATABASE_URL"),
        ({"port": service.port}, "--port"),
    ]:
        with Process(tmp_path / "data", "serve", **settings) as failing:
            assert failing.process.wait(60) == 1
            assert word in failing.log and len(failing.log.splitlines()) == 1 and "private" not in failing.log


def test_sigterm_drains_requests_and_hands_the_job_back(tmp_path):
    with Service(tmp_path / "data") as service, ThreadPoolExecutor(1) as watcher:
        api = service.api
        job = api.submit(**ENDLESS)
        wait_until(lambda: ok(api.get(f"/jobs/{job['id']}"))["progress"]["iteration"])
        body, family = json.dumps(TOY).encode(), service.family()
        with socket.create_connection(("127.0.0.1", service.port)) as slow, slow.makefile("rb") as reply:
            slow.sendall(b"POST /train HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n")
            slow.sendall(b"Content-Length: %d\r\n\r\n" % len(body))
            assert b" 100 " in reply.readline()
            status = watcher.submit(service.terminate)
            wait_until(lambda: "worker stopped" in service.log)
            slow.sendall(body)
            assert b"202 Accepted" in reply.read()
        assert status.result() == 0
        wait_until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family))
    with Service(tmp_path / "data") as service:
        drained, handed_back = service.api.items("/jobs")
        assert service.api.finish(drained)["status"] == "succeeded"
        wait_until(lambda: f'"job": "{handed_back["id"]}", "attempt": 2' in service.log)
        assert ok(service.api.get(f"/jobs/{handed_back['id']}"))["crashes"] == 0
