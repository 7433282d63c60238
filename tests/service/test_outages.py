"""Dependencies that hang, turn read-only or refuse, rather than die."""

import time
from contextlib import contextmanager

import psutil
import psycopg
import pytest

from logitd.platform.roster import Pulse
from tests.drills.hangs import drill
from tests.support.examples import TOY, TOY_CSV, slow
from tests.support.service import Service, ok, refused, wait_until
from tests.support.stacks import Stack


def test_frozen_servers_stop_no_scoring_and_cost_no_job_a_crash(tmp_path, postgres, object_store):
    _, outages = drill(tmp_path, postgres, object_store, seconds=0)
    assert outages.keys() == {"PostgreSQL", "SeaweedFS"}


@contextmanager
def read_only(url):
    """Open connections too, as when the primary is demoted."""
    with psycopg.connect(url, autocommit=True, options="-c default_transaction_read_only=off") as admin:

        def set_to(value):
            admin.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            admin.execute("SELECT pg_reload_conf()")

        set_to("on")
        try:
            yield
        finally:
            set_to("off")


def test_a_job_that_ends_while_the_database_is_read_only_is_saved_later(tmp_path, postgres, object_store):
    with Stack(tmp_path, postgres, object_store) as stack:
        service, worker = stack.add_api(), stack.add_worker()
        api = service.wait_until_ready().api
        job = api.submit(**slow(60_000))
        wait_until(lambda: "job started" in worker.log)
        with read_only(stack.settings["database_url"]):
            wait_until(lambda: "The database is read-only" in worker.log)
            refused(api.post("/train", json=TOY), "read-only", status=503)
            assert ok(api.get(f"/jobs/{job['id']}"))["status"] == "running"
        job = api.finish(job)
        assert (job["status"], job["crashes"]) == ("succeeded", 0)
        assert api.job(**slow(20_000))["status"] == "succeeded"


def test_wrong_credentials_are_named_and_fail_the_job(tmp_path, postgres, object_store):
    with Stack(tmp_path, postgres, object_store) as stack:
        wrong = {
            "environment": object_store.environment | {"AWS_SECRET_ACCESS_KEY": "wrong"},
            **stack.settings,
        }
        api = stack.add_api().wait_until_ready().api
        with Service(tmp_path / "wrong", **wrong) as service:
            for content in (TOY_CSV, TOY_CSV + "1,1\n" * 2_000_000):
                reply = service.api.post("/datasets", content=content)
                refused(reply, "credentials", status=502)
                assert "retry-after" not in reply.headers
            job = api.job(**TOY)
        assert job["status"] == "failed" and "credentials" in job["error"]["detail"]


def test_a_beat_that_the_database_held_up_is_no_sign_that_others_are_dead():
    pulse = Pulse(timeout=10)
    pulse.record(time.monotonic())
    assert pulse.is_steady
    pulse.record(time.monotonic() - 60)
    assert not pulse.is_steady
    pulse.record(time.monotonic())
    assert not pulse.is_steady


@pytest.mark.skipif(not psutil.LINUX, reason="reads memory maps")
def test_serve_replaces_a_frozen_worker(tmp_path):
    with Service(tmp_path / "data", worker_timeout_seconds=2) as service:
        assert service.api.job(**TOY)["status"] == "succeeded"
        (frozen := service.worker()).suspend()
        assert service.api.job(**TOY)["status"] == "succeeded"
        assert not frozen.is_running() and "ending a frozen process" in service.log
