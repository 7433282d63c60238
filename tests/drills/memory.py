"""Sends requests that are hard on memory, one kind at a time and then mixed, to a service with a limit.

Fails if it passes the limit, loses a process, answers 5xx, or keeps the memory afterwards.

python -m tests.drills.memory [--seconds 120] [--seed 0] [--limit 1536]
"""

import argparse
import functools
import io
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import orjson
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse

from tests.support.examples import TOY
from tests.support.service import Api, Service, ok, wait_until

MIB = 2**20
CALLERS = 5
ALLOWED_RISE = 200
WIDTH, LEVELS = 2**20, 2900
ONE_SPARSE_ROW = {"shape": [1, WIDTH], "indptr": [0, 1], "indices": [7], "data": [1.0]}


def encoded(request):
    return orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)


def parquet(rows, columns, whole=False):
    random = np.random.default_rng(rows)
    draw = (
        (lambda: random.integers(3, size=rows, dtype=np.int8))
        if whole
        else (lambda: random.normal(size=rows))
    )
    table = pa.table({f"x{index}": draw() for index in range(columns)} | {"y": random.random(rows) < 0.5})
    pq.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


class Cases:
    """Each public method is one case, and gives its outcome."""

    def __init__(self, api):
        self.api = api

    def own_keys(self):
        rows = [{f"k{row}": 1, "y": row % 2} for row in range(5700)]
        return self._train(encoded({"data": rows, "target": "y"}))

    def parquet_of_146_mib(self):
        return self._upload_and_train(self._large_parquet)

    def json_of_100_mib(self):
        return self._train(self._large_matrix)

    def named_rows_of_100_mib(self):
        return self._train(self._large_records)

    def fit_too_big(self):
        options = {"validation": {"folds": 5}, "hyperparameters": {"penalty": "cv"}}
        return self._upload_and_train(self._tall_parquet, **options)

    def many_levels(self):
        return self._train(self._levels_request)

    def many_levels_scored(self):
        return self._send("POST", "/predict", json={"model": "levels", "data": [{"town": "t7"}]})

    def many_levels_with_intervals(self):
        request = {"model": "levels", "data": [{"town": "t7"}], "interval": 0.9}
        return self._send("POST", "/predict", json=request)

    def million_features(self):
        return self._train(self._wide_request)

    def million_features_explained(self):
        return self._send("POST", "/predict", json={"model": "wide", "X": ONE_SPARSE_ROW, "explain": True})

    def million_features_described(self):
        return self._send("GET", "/v2/models/wide")

    def million_features_read(self):
        return self._send("GET", "/models/wide")

    def million_features_exported(self):
        return self._send("GET", "/models/wide/export")

    def small_job(self):
        return self._train(encoded(TOY))

    @functools.cached_property
    def _large_parquet(self):
        return parquet(350_000, 50)

    @functools.cached_property
    def _tall_parquet(self):
        return parquet(8_000_000, 4, whole=True)

    @functools.cached_property
    def _large_matrix(self):
        X = np.random.default_rng(0).normal(size=(105_000, 50))
        return encoded({"X": X, "y": X[:, 0] + X[::-1, 1] > 0})

    @functools.cached_property
    def _large_records(self):
        rows = [{"age": row % 70, "town": f"t{row % 9}", "y": row % 11 < 4} for row in range(1000)]
        return encoded({"data": rows * 3200, "target": "y"})

    @functools.cached_property
    def _wide_request(self):
        random = np.random.default_rng(0)
        X = scipy.sparse.random_array((5000, WIDTH), density=20 / WIDTH, format="csr", rng=random)
        matrix = {"shape": X.shape, "indptr": X.indptr, "indices": X.indices, "data": X.data}
        options = {"model": "wide", "hyperparameters": {"penalty": 0.01}}
        return encoded({"X": matrix, "y": random.random(5000) < 0.5, **options})

    @functools.cached_property
    def _levels_request(self):
        rows = np.arange(LEVELS * 10)
        data = {"town": [f"t{row % LEVELS}" for row in rows], "y": rows // LEVELS <= rows % 7}
        return encoded({"model": "levels", "data": data, "target": "y", "features": ["town"]})

    def _upload_and_train(self, content, **options):
        reply = self.api.post("/datasets", content=content)
        if reply.is_error:
            return self._outcome(reply)
        outcome = self._train(encoded({"dataset": reply.json()["id"], "target": "y", **options}))
        ok(self.api.delete(reply.headers["location"]), 204)
        return outcome

    def _train(self, content):
        reply = self.api.post("/train", content=content)
        if reply.is_error:
            return self._outcome(reply)
        job = self.api.finish(reply.json())
        assert job["crashes"] == 0 and (job["error"] or {"status": 413})["status"] == 413, job
        self.refusal = job["error"]
        return 413 if job["error"] else 200

    def _send(self, method, path, **options):
        return self._outcome(self.api.request(method, path, **options))

    def _outcome(self, reply):
        assert reply.status_code in (200, 413, 429), f"{reply.status_code}: {reply.text[:500]}"
        assert reply.status_code == 200 or "MiB" in reply.text, reply.text
        self.refusal = reply.text[:500] if reply.is_error else None
        assert reply.status_code != 429 or "retry-after" in reply.headers
        return reply.status_code


NAMES = [name for name in vars(Cases) if not name.startswith("_")]
MAY_NOT_FIT = ("own_keys", "named_rows_of_100_mib", "fit_too_big")


class Watch:
    """The highest memory, and the slowest health probe, since the last `reset`."""

    def __init__(self, service):
        self._service, self.stop = service, threading.Event()
        self.highest = self.peak = self.slowest = 0

    def mebibytes(self):
        total = 0
        for process in self._service.family():
            with suppress(psutil.NoSuchProcess):
                memory = process.memory_info()
                total += memory.rss - memory.shared
        return total / MIB

    def reset(self):
        self.peak = self.slowest = 0

    def sample_memory(self):
        while not self.stop.wait(0.01):
            self.peak = max(self.peak, self.mebibytes())
            self.highest = max(self.highest, self.peak)

    def probe(self):
        with Api(self._service.url) as api:
            while not self.stop.wait(0.05):
                self.slowest = max(
                    self.slowest, api.get("/health/live").raise_for_status().elapsed.total_seconds()
                )


def drill(service, watch, seconds, seed):
    cases = Cases(service.api)
    cases.small_job()
    wait_until(lambda: "warmed up" in service.log, timeout=300)
    idle = watch.mebibytes()
    print(f"Idle: {idle:,.0f} MiB\n{'Case':28} Status  Seconds  Peak MiB  Slowest probe, ms")
    for name in NAMES:
        watch.reset()
        started, outcome = time.monotonic(), getattr(cases, name)()
        took = time.monotonic() - started
        print(
            f"{name:28} {outcome:6} {took:8.1f} {watch.peak:9,.0f} {1000 * watch.slowest:18.0f}", flush=True
        )
        assert outcome == 200 or name in MAY_NOT_FIT, f"{name} should fit: {cases.refusal}"

    def mix(caller):
        random, outcomes = np.random.default_rng([seed, caller]), Counter()
        while time.monotonic() < until:
            outcomes[getattr(cases, random.choice(NAMES))()] += 1
        return outcomes

    watch.reset()
    until = time.monotonic() + seconds
    with ThreadPoolExecutor(CALLERS) as callers:
        outcomes = sum(callers.map(mix, range(CALLERS)), Counter())
    print(f"Mixed: {dict(outcomes)}, peak {watch.peak:,.0f} MiB, slowest probe {1000 * watch.slowest:.0f} ms")
    for name in ("wide", "levels"):
        for version in service.api.items(f"/models/{name}/versions"):
            ok(service.api.delete(f"/models/{version['ref']}"), 204)
    with suppress(AssertionError):
        wait_until(lambda: watch.mebibytes() < idle + ALLOWED_RISE, timeout=30, interval=0.5)
    print(f"Afterwards: {(after := watch.mebibytes()):,.0f} MiB")
    assert after < idle + ALLOWED_RISE, "Memory was not given back."


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=120, help="of the mix")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=int, default=1536, help="MiB")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(Path(folder) / "data", memory_limit=options.limit * MIB, warm_up=True) as service,
        ThreadPoolExecutor(2) as watchers,
    ):
        watch = Watch(service)
        watching = [watchers.submit(watch.sample_memory), watchers.submit(watch.probe)]
        try:
            drill(service, watch, options.seconds, options.seed)
        finally:
            watch.stop.set()
        for each in watching:
            each.result()
        assert '"level": "error"' not in service.log and "process" not in service.log, service.log[-3000:]
    assert watch.highest < options.limit, f"The service reached {watch.highest:,.0f} MiB."


if __name__ == "__main__":
    main()
