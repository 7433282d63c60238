"""Trains while API and worker processes are killed at random, then checks that nothing was lost or left over.

python -m tests.drills.chaos [--stack embedded|scaled] [--jobs 200] [--kills 30] [--seed 0]
"""

import argparse
import random
import shutil
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

from tests.support.examples import SLOPE, TOY, TOY_CSV, slow
from tests.support.servers import ObjectStore, Postgres
from tests.support.service import ok, wait_until
from tests.support.stacks import Stack

NAMES = ("a", "b", "c")


class Chaos:
    def __init__(self, stack, seed, replicas=2, postgres=None):
        self.stack, self.postgres, self.random = stack, postgres, random.Random(seed)
        self.apis = [stack.add_api() for _ in range(replicas)]
        self.workers = [stack.add_worker() for _ in range(replicas)]
        self.api = self.apis[0].api

    def run(self, jobs, kills):
        """Returns what happened, having asserted that it was all right."""
        plans = [random.Random(self.random.random()) for _ in range(jobs)]
        with ThreadPoolExecutor(8) as callers:
            accepted = []
            for kill in range(kills):
                self._wait_for_capacity()
                accepted += [callers.submit(self._submit, n, plans[n]) for n in range(kill, jobs, kills)]
                self._kill_one(self.workers if kill % 3 != 1 else self.apis)
                if self.postgres and kill == kills // 2:
                    self.postgres.stop()
                    self.postgres.start()
            ids = [future.result() for future in accepted]
        for service in self.apis:
            service.wait_until_ready()
        ended = [self.api.finish(ok(self.api.get(f"/jobs/{job_id}"))) for job_id in ids]
        self._check_jobs(ended)
        self._check_versions([job for job in ended if job["status"] == "succeeded"])
        self._check_files()
        interrupted = sum(job["crashes"] > 0 for job in ended)
        return {
            "jobs": jobs,
            "kills": kills,
            "interrupted": interrupted,
            **Counter(job["status"] for job in ended),
        }

    def _call(self, method, path, **request):
        """Try each replica until one answers, as a caller behind a load balancer would."""

        def attempt():
            for service in random.sample(self.apis, len(self.apis)):
                with suppress(httpx.TransportError):
                    if (reply := service.api.request(method, path, **request)).status_code != 503:
                        assert reply.status_code < 500, reply.text
                        return reply
            return None

        return wait_until(attempt, timeout=180, interval=0.1)

    def _submit(self, number, plan):
        time.sleep(plan.uniform(0, 0.3))
        kind = plan.choice(["slow", "slow", "quick", "dataset", "cancelled"])
        request = TOY if kind == "quick" else slow(plan.randrange(10_000, 60_000))
        if kind == "dataset":
            upload = self._call("POST", "/datasets", content=TOY_CSV, headers={"Content-Type": "text/csv"})
            request = {"dataset": ok(upload, 201)["id"], "target": "y"}
        request, key = {**request, "model": plan.choice(NAMES)}, {"Idempotency-Key": f"job-{number}"}
        job = ok(self._call("POST", "/train", json=request, headers=key), 200, 202)
        if kind == "dataset":
            self._call("DELETE", f"/datasets/{request['dataset']}")
        if kind == "cancelled":
            self._call("POST", f"/jobs/{job['id']}/cancel")
        return job["id"]

    def _wait_for_capacity(self):
        """So that kills land on processes that are at work, and not always under the same job."""
        self._call("GET", "/health/ready")
        wait_until(lambda: any(self._has_started(worker) for worker in self.workers))
        held = self._running_jobs()
        wait_until(lambda: not held or not held <= self._running_jobs(), interval=0.1)

    def _has_started(self, worker):
        return f'"pid": {worker.process.pid},' in worker.log

    def _running_jobs(self):
        return {job["id"] for job in ok(self._call("GET", "/jobs?status=running"))["items"]}

    def _kill_one(self, processes):
        if processes is self.workers:
            processes = [worker for worker in processes if self._has_started(worker)]
            deadline = time.monotonic() + 3
            wait_until(lambda: self._running_jobs() or time.monotonic() > deadline)
        time.sleep(self.random.uniform(0, 0.3))
        victim = self.random.choice(processes)
        victim.kill()
        if self.postgres:
            # As on a new machine, where only the stale heartbeat tells of the death.
            shutil.rmtree(victim.data_dir / "workers", ignore_errors=True)
        victim.launch()

    def _check_jobs(self, ended):
        assert sorted(job["id"] for job in self.api.items("/jobs")) == sorted({job["id"] for job in ended})
        assert len({job["id"] for job in ended}) == len(ended)
        for job in ended:
            assert (job["status"] == "failed") == (job["crashes"] == 3), job

    def _check_versions(self, succeeded):
        names = [model["name"] for model in self.api.items("/models")]
        versions = [version for name in names for version in self.api.items(f"/models/{name}/versions")]
        assert sorted((v["job"], v["ref"]) for v in versions) == sorted(
            (j["id"], j["model"]) for j in succeeded
        )
        for job in succeeded:
            for service in self.apis:
                assert abs(ok(service.api.get(f"/models/{job['model']}"))["beta"][0] - SLOPE) < 1e-5
                assert abs(service.api.predict(job["model"], X=[[1]])["probabilities"][0] - 0.75) < 1e-5

    def _check_files(self):
        # An upload whose reply was lost leaves a data set that is whole and listed: no orphan.
        listed = {f"datasets/{dataset['id']}.arrow" for dataset in self.api.items("/datasets")}
        wait_until(lambda: self.stack.stored_keys() == listed and not self.stack.scratch(), interval=0.2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stack", choices=["embedded", "scaled"], action="append", help="default: both")
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for kind in options.stack or ["embedded", "scaled"]:
        with ExitStack() as servers:
            folder, started = Path(servers.enter_context(tempfile.TemporaryDirectory())), time.monotonic()
            postgres = servers.enter_context(Postgres()) if kind == "scaled" else None
            store = servers.enter_context(ObjectStore()) if kind == "scaled" else None
            stack = servers.enter_context(Stack(folder, postgres, store, orphan_grace_seconds=10))
            outcome = Chaos(stack, options.seed, postgres=postgres).run(options.jobs, options.kills)
            print(
                f"{kind}: {outcome} in {time.monotonic() - started:.0f} s. Nothing lost, doubled or orphaned."
            )


if __name__ == "__main__":
    main()
