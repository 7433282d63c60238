"""/predict under `wrk -t1 -c16`, beside MLServer, and its tail latency while the service is busy."""

import argparse
import io
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
from scipy.special import expit

from benchmarks.mlserver import mlserver
from benchmarks.timing import print_table
from tests.support.service import Api, Service

FEATURES = 20
JSON, ARROW = "application/json", "application/vnd.apache.arrow.stream"
ROUNDS = 3

SCRIPT = """
wrk.method = "POST"
wrk.body = io.open([[{body}]], "rb"):read("*a")
wrk.headers["Content-Type"] = "{media_type}"
wrk.headers["Accept"] = "{media_type}"
function done(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


def draw(rows, columns=FEATURES, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    return X, (random.random(rows) < expit(X @ random.normal(size=columns) / columns**0.5)).astype(int)


def named(X):
    """The same number of features, half of them categories."""
    half = X.shape[1] // 2
    numbers = {f"x{index}": X[:, index] for index in range(half)}
    levels = np.array(["north", "south", "east", "west"])
    return pa.table(numbers | {f"c{i}": levels[np.digitize(X[:, half + i], [-1, 0, 1])] for i in range(half)})


def columns_of(X):
    return pa.table({f"x{index}": column for index, column in enumerate(X.T)})


def arrow_bytes(table):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def dumps(document):
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


class Load:
    def __init__(self, folder, seconds):
        self.folder, self.seconds = folder, seconds

    def run(self, url, body, media_type=JSON):
        """Requests a second, and the 99th percentile of latency in milliseconds."""
        (self.folder / "body").write_bytes(body)
        (self.folder / "load.lua").write_text(SCRIPT.format(body=self.folder / "body", media_type=media_type))
        command = ["wrk", "-t1", "-c16", f"-d{self.seconds}s", "-s", self.folder / "load.lua", url]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        rate, p99, errors = map(float, report.splitlines()[-1].split())
        assert not errors, report
        return rate, p99

    def best_rates(self, cases):
        """Cases take turns, so that a noisy moment does not fall on one alone."""
        rounds = [[self.run(*case)[0] for case in cases.values()] for _ in range(ROUNDS)]
        return dict(zip(cases, np.max(rounds, axis=0), strict=True))


def throughput(load, url, peer_url, X):
    def tensor(rows):
        inputs = [{"name": "X", "shape": rows.shape, "datatype": "FP64", "data": rows.ravel()}]
        return dumps({"inputs": inputs, "outputs": [{"name": "predict_proba"}]})

    one, many, predict = X[:1], X[:1000], f"{url}/predict"
    ours = {
        "1 row": (predict, dumps({"model": "matrix", "X": one})),
        "1 named row, 10 of 20 features categories": (
            predict,
            dumps({"model": "named", "data": named(one).to_pylist()}),
        ),
        "The same row through `auto`": (predict, dumps({"model": "auto", "data": named(one).to_pylist()})),
        "1 row, Open Inference Protocol": (f"{url}/v2/models/matrix/infer", tensor(one)),
        "1,000 rows, JSON": (predict, dumps({"model": "matrix", "X": many})),
        "1,000 rows, Arrow": (f"{predict}?model=matrix", arrow_bytes(columns_of(many)), ARROW),
        "1,000 rows, Open Inference Protocol": (f"{url}/v2/models/matrix/infer", tensor(many)),
    }
    rates = load.best_rates({**ours, "one": (peer_url, tensor(one)), "many": (peer_url, tensor(many))})
    for name in ours:
        peer = rates["many" if name.startswith("1,000") else "one"]
        yield name, f"{rates[name]:,.0f}", f"{peer:,.0f}", f"{rates[name] / peer:.1f}×"


@contextmanager
def repeating(work):
    """Does the work once, to warm it, and then again and again until the block ends."""
    work()
    stop, failures = threading.Event(), []

    def repeat():
        try:
            while not stop.is_set():
                work()
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert not failures, failures


def tail_latency(load, url, X, big_rows):
    big_X, big_y = draw(big_rows, 50)
    big_body = dumps({"model": "matrix", "X": draw(big_rows // 8)[0]})
    row = dumps({"model": "matrix", "X": X[:1]})

    def p99():
        return np.median([load.run(f"{url}/predict", row)[1] for _ in range(ROUNDS)])

    with Api(url) as api:
        dataset = api.upload(arrow_bytes(columns_of(big_X).append_column("y", pa.array(big_y))), ARROW)["id"]
        busy = {
            f"A fit of {big_rows:,} × 50 runs": lambda: api.train(model="big", dataset=dataset, target="y"),
            f"A JSON body of {len(big_body) / 1e6:.0f} MB is scored": lambda: api.post(
                "/predict", content=big_body, headers={"Content-Type": JSON}
            ).raise_for_status(),
        }
        for name, work in busy.items():
            idle = p99()
            with repeating(work):
                loaded = p99()
            yield name, f"{loaded:.2f}", f"{idle:.2f}", f"{loaded / idle:.1f}×"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="short runs and a smaller background load")
    quick = parser.parse_args().quick
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk on the PATH.")
    X, y = draw(5000)
    with tempfile.TemporaryDirectory() as name, Service(Path(name) / "data") as service:
        folder, api = Path(name), service.api
        load = Load(folder, 1 if quick else 3)
        api.train(model="matrix", X=X.tolist(), y=y.tolist())
        api.train(model="named", data={**named(X).to_pydict(), "y": y.tolist()}, target="y")
        paired = (
            np.random.default_rng(1).logistic(size=len(X))
            < X.sum(axis=1) / 4 + (X[:, :10] * X[:, 10:]).sum(axis=1) / 2
        )
        api.train(model="auto", data={**named(X).to_pydict(), "y": paired.tolist()}, formula="y ~ auto")
        np.savez(folder / "table.npz", X=X, y=y)
        with mlserver(folder) as peer_url:
            header = ["/predict, requests a second", "logitd", "MLServer", "Ratio"]
            print_table(header, throughput(load, service.url, peer_url, X))
        header = ["p99 of one row, ms, while", "Busy", "Idle", "Ratio"]
        print_table(header, tail_latency(load, service.url, X, 200_000 if quick else 1_000_000))


if __name__ == "__main__":
    main()
