import os
import re
import sqlite3
from contextlib import closing

import psutil

from tests.drills.chaos import Chaos
from tests.drills.soak import soak
from tests.support.examples import TOY, slow
from tests.support.service import Process, Service, wait_until
from tests.support.stacks import Stack


def test_a_job_that_kills_three_workers_fails_and_takes_no_other_job_with_it(tmp_path):
    with Service(tmp_path / "data", "--no-worker") as service:
        guilty, innocent = service.api.submit(**TOY), service.api.submit(**slow(20_000))
    # With a pipe in place of its rows, a job stays running. One is in each lane.
    inputs = service.data_dir / "files/inputs"
    for job in (guilty, innocent):
        (inputs / f"{job['id']}.arrow").rename(tmp_path / job["id"])
        os.mkfifo(inputs / f"{job['id']}.arrow")

    def worker_on(attempt, *jobs):
        lines = [f'"job": "{job["id"]}", "attempt": {attempt},' for job in jobs]
        wait_until(lambda: all(line in service.log for line in lines))
        pids = wait_until(lambda: re.findall(r'"pid": (\d+)', service.log)[attempt - 1 :])
        return psutil.Process(int(pids[0]))

    # No heartbeat goes stale in this test: each death has to be seen for what it is.
    with Service(tmp_path / "data", worker_timeout_seconds=600) as service:
        api = service.api
        worker_on(1, guilty, innocent)
        service.kill()
        service.start()
        worker = worker_on(2, guilty, innocent)
        worker.suspend()
        (tmp_path / innocent["id"]).replace(inputs / f"{innocent['id']}.arrow")
        worker.kill()
        worker_on(3, guilty).kill()
        guilty, innocent = api.finish(guilty), api.finish(innocent)
        assert (guilty["status"], guilty["crashes"]) == ("failed", 3)
        assert "died 3 times" in guilty["error"]["detail"]
        assert (innocent["status"], innocent["crashes"]) == ("succeeded", 2)
        assert api.job(**TOY)["status"] == "succeeded"
        assert "logitd_live_workers 1.0" in api.get("/metrics").text
        wait_until(lambda: not list(inputs.iterdir()))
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


def test_a_worker_whose_card_has_died_ends_its_job_and_then_stops(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from logitfit.engine import runtime\nruntime.cards_answer = lambda: False"
    )
    with (
        Service(tmp_path / "data", "--no-worker") as service,
        Process(tmp_path / "data", "worker", environment={"PYTHONPATH": str(tmp_path)}) as worker,
    ):
        job = service.api.job(**TOY)
        assert (job["status"], job["crashes"]) == ("succeeded", 0)
        assert worker.process.wait(60) == 1 and "a GPU no longer answers" in worker.log
