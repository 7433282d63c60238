"""Freezes PostgreSQL and then the object store under load. Scoring must not notice, and no job may suffer.

python -m tests.drills.hangs [--seconds 60]
"""

import argparse
import io
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.examples import FLIPPED, TOY, new_name, slow
from tests.support.servers import ObjectStore, Postgres, frozen
from tests.support.service import Api, ok, refused, wait_until
from tests.support.stacks import Stack

CALLERS = 50
ALLOWED_SLOWDOWN = 3


def scoring_requests(name):
    table, parquet, arrow = pa.table({"x0": [1.0]}), io.BytesIO(), io.BytesIO()
    pq.write_table(table, parquet)
    with pa.ipc.new_stream(arrow, table.schema) as writer:
        writer.write_table(table)
    tensor = {"name": "X", "shape": [1, 1], "datatype": "FP64", "data": [1]}
    files = f"/predict?model={name}"
    return {
        "JSON": ("/predict", "application/json", json.dumps({"model": name, "X": [[1]]})),
        "CSV": (files, "text/csv", "x0\n1\n"),
        "Parquet": (files, "application/vnd.apache.parquet", parquet.getvalue()),
        "Arrow": (files, "application/vnd.apache.arrow.stream", arrow.getvalue()),
        "/v2": (f"/v2/models/{name}/infer", "application/json", json.dumps({"inputs": [tensor]})),
    }


def score_until(api, name, is_done):
    """Each body format's times."""
    requests = scoring_requests(name)
    times = {form: [] for form in requests}
    while not (is_done() and times["JSON"]):
        for form, (path, content_type, content) in requests.items():
            started = time.perf_counter()
            ok(api.post(path, content=content, headers={"Content-Type": content_type}))
            times[form].append(time.perf_counter() - started)
    return times


def freeze(service, server, name, cause, seconds, meanwhile=lambda: None):
    """For `seconds`, and until the blocked callers have their 503. Returns scoring's times and their wait."""
    job = service.api.submit(**slow(150_000))
    wait_until(lambda: ok(service.api.get(f"/jobs/{job['id']}"))["progress"]["iteration"])
    queued = service.api.submit(**slow(20_000))
    with Api(service.url) as blocked, ThreadPoolExecutor(CALLERS) as callers, frozen(server.process):
        began = time.monotonic()

        def train():
            refused(blocked.post("/train", json=TOY), cause, status=503)
            return time.monotonic() - began

        calls = [callers.submit(train) for _ in range(CALLERS)]
        meanwhile()
        times = score_until(
            service.api,
            name,
            lambda: time.monotonic() - began > seconds and all(call.done() for call in calls),
        )
        ok(service.api.get("/health/ready"))
    wait_until(lambda: service.api.post("/train", json=TOY).is_success)
    for ended in map(service.api.finish, (job, queued)):
        assert (ended["status"], ended["crashes"]) == ("succeeded", 0), ended
        assert len(service.api.items(f"/models/{ended['name']}/versions")) == 1
    return times, max(call.result() for call in calls)


def drill(folder, postgres, store, seconds):
    """Returns scoring's times when idle, and for each frozen server what `freeze` does."""
    with Stack(folder, postgres, store) as stack:
        service, name = stack.add_api(), new_name()
        workers = [stack.add_worker() for _ in "12"]
        api = service.wait_until_ready().api
        wait_until(lambda: all("worker started" in worker.log for worker in workers))
        api.train(**TOY, model=name)
        api.train(**FLIPPED, model=name)
        score_until(api, name, lambda: True)
        until = time.monotonic() + seconds / 3
        idle = score_until(api, name, lambda: time.monotonic() > until)

        def records_still_work():
            assert api.items("/jobs", model=name)
            ok(api.put(f"/models/{name}/aliases/production", json={"version": 1}))
            assert api.predict(name, X=[[1]])["model"] == f"{name}:1"

        outages = {
            "PostgreSQL": freeze(service, postgres, name, "database", seconds),
            "SeaweedFS": freeze(service, store, name, "object store", seconds, records_still_work),
        }
        assert not any("taking over" in worker.log for worker in workers)
        return idle, outages


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=60)
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres, ObjectStore() as store:
        idle, outages = drill(Path(folder), postgres, store, parser.parse_args().seconds)
    faults = []
    for server, (times, wait) in outages.items():
        ratios = {form: np.quantile(times[form], 0.99) / np.quantile(idle[form], 0.99) for form in idle}
        print(f"{server} frozen: {CALLERS} callers of /train had their 503 within {wait:.0f} s.")
        print(
            "  Scoring's p99 over idle:", ", ".join(f"{form} {ratio:.1f}×" for form, ratio in ratios.items())
        )
        if wait > 60 or max(ratios.values()) > ALLOWED_SLOWDOWN:
            faults.append(server)
    if faults:
        raise SystemExit(f"Too slow with {' and '.join(faults)} frozen.")


if __name__ == "__main__":
    main()
