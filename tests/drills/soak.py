"""Mixed training and scoring load on one service. Fails on any error, or if memory keeps growing.

python -m tests.drills.soak [--seconds 600] [--seed 0]
"""

import argparse
import io
import statistics
import tempfile
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.stats import theilslopes

from tests.support.service import Api, Service, ok

SAMPLES = 60
ALLOWED_GROWTH = 0.02
OPTIONS = ({}, {}, {"penalty": 0.01}, {"penalty": 0.01, "l1_ratio": 1}, {"epochs": 50}, {"solver": "lbfgs"})


def random_table(random, rows, columns):
    X = random.standard_normal((rows, columns))
    numbers = {f"x{index}": X[:, index] for index in range(columns)}
    y = X[:, 0] + random.logistic(size=rows) > 0
    return pa.table({**numbers, "kind": random.choice(["a", "b", "c"], rows), "y": y})


def parquet(table):
    pq.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


def train_any_shape(api, random):
    table = random_table(random, int(10 ** random.uniform(2.5, 4.7)), random.integers(2, 40))
    dataset = api.upload(parquet(table), "application/vnd.apache.parquet")["id"]
    model = api.train(dataset=dataset, target="y", hyperparameters=OPTIONS[random.integers(len(OPTIONS))])
    assert len(api.predict(model["ref"], dataset=dataset)["probabilities"]) == len(table)
    ok(api.delete(f"/datasets/{dataset}"), 204)


def retrain_and_release(api, random):
    model = api.train(model="served", data=random_table(random, 2000, 5).to_pydict(), target="y")
    ok(api.put("/models/served/aliases/production", json={"version": model["version"]}))


def score_json(api, random):
    rows = random_table(random, random.choice([1, 1, 1, 100]), 5).to_pylist()
    assert len(api.predict("served", data=rows, explain=bool(random.integers(2)))["probabilities"]) == len(
        rows
    )


def score_file(api, random):
    content, headers = (
        parquet(random_table(random, 5000, 5)),
        {"Content-Type": "application/vnd.apache.parquet"},
    )
    assert (
        len(ok(api.post("/predict?model=served", content=content, headers=headers))["probabilities"]) == 5000
    )


PAUSES = {train_any_shape: 0.05, retrain_and_release: 0.5, score_json: 0.002, score_file: 0.2}


def soak(service, seconds, seed):
    """Returns the number of times that each task ran, and the service's MiB at even steps."""
    stop, memory = threading.Event(), []

    def repeat(number, task):
        random = np.random.default_rng([seed, number])
        count = 0
        with Api(service.url) as api:
            while not stop.wait(PAUSES[task]):
                task(api, random)
                count += 1
        return count

    retrain_and_release(service.api, np.random.default_rng(seed))
    with ThreadPoolExecutor(len(PAUSES)) as callers:
        tasks = {task.__name__: callers.submit(repeat, number, task) for number, task in enumerate(PAUSES)}
        try:
            while len(memory) < SAMPLES and not wait(tasks.values(), seconds / SAMPLES, FIRST_EXCEPTION).done:
                memory.append(_mebibytes(service))
        finally:
            stop.set()
    assert '"level": "error"' not in service.log and "restarting a process" not in service.log
    return {name: task.result() for name, task in tasks.items()}, memory


def _mebibytes(service):
    """Without mapped files, which the kernel can drop. Only Linux tells them apart."""
    alive = (
        process.memory_info() for process in service.family() if process.status() != psutil.STATUS_ZOMBIE
    )
    return sum(memory.rss - getattr(memory, "shared", 0) for memory in alive) / 2**20


def keeps_growing(memory):
    """Whether it rises by more than its noise explains, after a first third in which caches fill."""
    settled = memory[len(memory) // 3 :]
    least_rise = theilslopes(settled, alpha=0.99).low_slope * len(settled)
    return least_rise > ALLOWED_GROWTH * statistics.median(settled)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder) / "data", warm_up=True) as service:
        counts, memory = soak(service, options.seconds, options.seed)
    sixths = [
        statistics.median(memory[start : start + SAMPLES // 6]) for start in range(0, SAMPLES, SAMPLES // 6)
    ]
    print(f"No errors in {counts}.")
    print(
        "Median memory of all processes, by sixth of the run:",
        ", ".join(f"{mib:.0f}" for mib in sixths),
        "MiB",
    )
    if keeps_growing(memory):
        raise SystemExit("Memory kept growing after the first third.")


if __name__ == "__main__":
    main()
