"""How long a report takes over HTTP, and what rendering reports without a pause does to /predict."""

import argparse
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import random_array

from benchmarks.timing import best_time, print_table
from tests.support.service import Api, Service


def train(api: Api, terms: int) -> str:
    """With standard errors up to 1,000 terms, and beyond that a ridge on sparse rows."""
    random, rows = np.random.default_rng(0), 4000
    request: dict[str, Any] = {"model": f"terms-{terms}", "y": random.integers(2, size=rows).tolist()}
    if terms <= 1000:
        request["X"] = random.normal(size=(rows, terms)).round(2).tolist()
    else:
        matrix = random_array((rows, terms), density=50 / terms, format="csr", rng=random)
        parts = {name: getattr(matrix, name).tolist() for name in ("indptr", "indices", "data")}
        request |= {"X": {"shape": matrix.shape, **parts}, "hyperparameters": {"penalty": 0.1}}
    return str(api.job(**request)["model"])


def predict_latencies(api: Api, ref: str, seconds: float) -> list[float]:
    latencies, deadline = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline:
        api.predict(ref, X=[[0.5] * 5])
        latencies.append(time.perf_counter() - start)
    return latencies


def while_repeating(work: Callable[[], object], measure: Callable[[], list[float]]) -> list[float]:
    with ThreadPoolExecutor(1) as pool:
        measured = pool.submit(measure)
        while not measured.done():
            work()
        return measured.result()


def measure(api: Api, terms: int, scored: str, seconds: float) -> list[str]:
    ref = train(api, terms)

    def report() -> bytes:
        return api.get(f"/models/{ref}/report").raise_for_status().content

    first, warm = best_time(report, most=1), best_time(report, seconds, most=20)
    idle = np.quantile(predict_latencies(api, scored, seconds), 0.99)
    busy = np.quantile(while_repeating(report, lambda: predict_latencies(api, scored, seconds)), 0.99)
    times = [f"{1000 * value:,.1f} ms" for value in (first, warm, idle, busy)]
    return [f"{terms:,}", f"{len(report()) / 1000:,.0f} kB", *times, f"{busy / idle:.1f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes only")
    quick = parser.parse_args().quick
    sizes, seconds = ([5, 1000], 1.0) if quick else ([5, 1000, 100_000, 1_000_000], 4.0)
    header = ["Terms", "Page", "First report", "Later", "/predict p99 idle", "While rendering", "Ratio"]
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder) / "data") as service:
        scored = train(service.api, 5)
        print_table(header, (measure(service.api, terms, scored, seconds) for terms in sizes))
    print("\nWarm-up is off, so the very first report includes starting a helper process.")


if __name__ == "__main__":
    main()
