import re
import sqlite3
from contextlib import closing

import psutil

from tests.drills.chaos import Chaos
from tests.drills.soak import soak
from tests.support.examples import ENDLESS, TOY
from tests.support.service import Service, ok, wait_until
from tests.support.stacks import Stack


def test_a_job_that_loses_three_workers_fails_and_the_queue_goes_on(tmp_path):
    with Service(tmp_path / "data", worker_timeout_seconds=2) as service:
        api = service.api
        job = api.submit(**ENDLESS)
        for crashes in range(3):
            wait_until(
                lambda n=crashes: (
                    service.log.count('"job started"') > n == service.log.count('"worker started"') - 1
                )
            )
            assert ok(api.get(f"/jobs/{job['id']}"))["crashes"] == crashes
            psutil.Process(int(re.findall(r'"pid": (\d+)', service.log)[-1])).kill()
        job = api.finish(job)
        assert (job["status"], job["crashes"]) == ("failed", 3) and "died 3 times" in job["error"]["detail"]
        assert api.job(**TOY)["status"] == "succeeded"
        wait_until(lambda: not list((service.data_dir / "files/inputs").iterdir()))
        # With only the API killed, no child is left behind.
        family = service.family()
        service.process.kill()
        wait_until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family))


def test_a_job_that_the_queue_has_lost_is_queued_again(tmp_path):
    with Stack(tmp_path) as stack:
        api = stack.add_api().wait_until_ready().api
        job = api.submit(**TOY)
        with closing(sqlite3.connect(tmp_path / "data/logitd.db")) as database, database:
            assert database.execute("UPDATE workflow_status SET status = 'SUCCESS'").rowcount == 1
        stack.add_worker()
        assert api.finish(job)["status"] == "succeeded"


def test_chaos_on_the_embedded_stack(tmp_path):
    with Stack(tmp_path, orphan_grace_seconds=4) as stack:
        assert Chaos(stack, seed=1, replicas=1).run(jobs=12, kills=3)["succeeded"] >= 6


def test_chaos_on_postgresql_and_s3(tmp_path, postgres, object_store):
    with Stack(tmp_path, postgres, object_store, orphan_grace_seconds=4) as stack:
        assert Chaos(stack, seed=2, replicas=1, postgres=postgres).run(jobs=12, kills=3)["succeeded"] >= 6


def test_a_short_soak(service):
    counts, memory = soak(service, seconds=2, seed=0)
    assert min(counts.values()) >= 1 and min(memory) > 0
