"""Whole jobs over HTTP: from the request to the reply, with metrics computed and the model stored."""

import io
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from benchmarks.ours import bare_fit
from benchmarks.peers import fastest_peer
from benchmarks.problems import Problem, dense, standard_problems
from benchmarks.timing import milliseconds, print_table
from tests.support.service import Api, Service, ok, wait_until


def _timed_job(api: Api, **request: object) -> tuple[float, dict]:
    body = orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)
    began = time.perf_counter()
    job = api.finish(
        ok(api.post("/train?wait=30", content=body, headers={"Content-Type": "application/json"}), 200, 202)
    )
    seconds = time.perf_counter() - began
    assert job["status"] == "succeeded", job["error"]
    return seconds, ok(api.get(f"/models/{job['model']}"))


def _stored(api: Api, problem: Problem) -> dict:
    """The request that fits the problem from a stored data set."""
    file, options = io.BytesIO(), asdict(problem.spec.hyperparameters)
    if problem.csr is not None:
        sparse.save_npz(file, problem.csr, compressed=False)
        labels = {"y": problem.y}
    else:
        pq.write_table(
            problem.examples.rows.append_column("y", pa.array(problem.y)), file, compression="none"
        )
        labels = {"target": "y"}
    dataset = api.upload(file.getvalue(), "application/octet-stream")["id"]
    return {"dataset": dataset, "hyperparameters": options, **labels}


def large_jobs(api: Api, shrink: int) -> Iterator[list[str]]:
    """Each is timed on two row counts that the service has not seen, after a first job of that width."""
    ratios = []
    for name, make in list(standard_problems(shrink).items())[2:]:
        problem, times = make(), []
        for fewer in (2002, 1003, 0):
            request = _stored(api, problem.take(slice(len(problem.y) - fewer // shrink)))
            times.append(_timed_job(api, **request)[0])
            api.delete(f"/datasets/{request['dataset']}")
        equation = bare_fit(problem).equation
        peer, ours = fastest_peer(problem, problem.objective(equation.alpha, equation.beta)), min(times[1:])
        ratios.append(peer.warm / ours)
        yield [
            name,
            milliseconds(ours),
            milliseconds(peer.warm),
            f"**{ratios[-1]:.1f}×**",
            milliseconds(times[0]),
        ]
    yield ["Geometric mean", "", "", f"**{geometric_mean(ratios):.1f}×**", ""]


def _worker_megabytes(service: Service) -> float:
    return max(process.memory_info().rss for process in service.family()[1:]) / 1e6


def small_jobs(service: Service, count: int) -> Iterator[list[str]]:
    api, titanic = service.api, dense(2201, 5, 0.3)
    request = {"X": np.ascontiguousarray(titanic.numbers), "y": titanic.y}
    yield [
        "2,201 × 5 inline, median of 30",
        milliseconds(median(_timed_job(api, **request)[0] for _ in range(30))),
    ]
    random, times, compiles, memory = np.random.default_rng(1), [], 0, []
    for seed in range(count):
        problem = dense(int(10 ** random.uniform(2, 5)), int(random.integers(2, 61)), 0.5, seed=seed)
        seconds, model = _timed_job(api, **_stored(api, replace(problem, with_errors=True)))
        times.append(seconds)
        compiles += model["timings"]["compile"] > 0
        memory.append(_worker_megabytes(service))
    yield [f"{count} random shapes from stored data, median", milliseconds(median(times))]
    yield ["The slowest of them", milliseconds(max(times))]
    yield ["How many compiled", str(compiles)]
    yield [
        "Worker's memory after each quarter",
        ", ".join(f"{size:.0f}" for size in memory[count // 4 - 1 :: count // 4]) + " MB",
    ]


def main() -> None:
    quick = "--quick" in sys.argv
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder) / "data", warm_up=True) as service:
        wait_until(lambda: "warmed up" in service.log, timeout=600, interval=1)
        print_table(["Small jobs on a warmed service", "Result"], small_jobs(service, 20 if quick else 100))
        header = ["Problem", "Whole job", "Fastest peer's bare fit", "Speed-up", "First job of this width"]
        print_table(header, large_jobs(service.api, 10 if quick else 1))


if __name__ == "__main__":
    main()
