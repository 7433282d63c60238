"""Bulk scoring, explanations and evaluation over HTTP, beside pandas and scikit-learn in process."""

import argparse
import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.serving import JSON, draw, dumps, named
from benchmarks.timing import best_time, print_table
from tests.support.service import Service, ok

PARQUET = "application/vnd.apache.parquet"
BUDGET = 5


def parquet_bytes(table):
    sink = io.BytesIO()
    pq.write_table(table, sink)
    return sink.getvalue()


def fit_pipeline(frame, y):
    text = [name for name in frame if name.startswith("c")]
    encode = make_column_transformer((OneHotEncoder(drop="first"), text), remainder=StandardScaler())
    return make_pipeline(encode, LogisticRegression(alpha=0, tol=1e-8)).fit(frame, y)


def compared(name, ours, theirs):
    ours, theirs = best_time(ours, BUDGET), best_time(theirs, BUDGET)
    return name, f"{ours * 1e3:,.0f}", f"{theirs * 1e3:,.0f}", f"{theirs / ours:.1f}×"


def scoring_parquet(api, pipeline, table):
    content = parquet_bytes(table)

    def ours():
        reply = api.post(
            "/predict?model=bulk", content=content, headers={"Content-Type": PARQUET, "Accept": PARQUET}
        )
        return pq.read_table(pa.BufferReader(reply.raise_for_status().content))["probability"].to_numpy()

    def theirs():
        return pipeline.predict_proba(pd.read_parquet(io.BytesIO(content)))[:, 1]

    np.testing.assert_allclose(ours(), theirs(), atol=1e-4)
    return compared(f"Score {len(table):,} rows from Parquet", ours, theirs)


def evaluating(api, pipeline, table, y):
    dataset = api.upload(parquet_bytes(table.append_column("y", pa.array(y))), PARQUET)["id"]
    frame = table.to_pandas()

    def ours():
        return ok(api.post("/models/bulk/evaluate", json={"dataset": dataset}))["metrics"]["auc"]

    def theirs():
        p = pipeline.predict_proba(frame)[:, 1]
        for metric in (metrics.log_loss, metrics.average_precision_score, metrics.brier_score_loss):
            metric(y, p)
        metrics.confusion_matrix(y, p > 0.5)
        return metrics.roc_auc_score(y, p)

    np.testing.assert_allclose(ours(), theirs(), atol=1e-5)
    return compared(f"Evaluate {len(table):,} rows (ours with drift)", ours, theirs)


def explaining(api, name, request):
    def seconds(**options):
        send = partial(api.post, "/predict", content=dumps(request | options), headers={"Content-Type": JSON})
        send().raise_for_status()
        return best_time(send, 1)

    plain, explained = seconds(), seconds(explain=True)
    return name, f"{explained * 1e3:.1f}", f"{plain * 1e3:.1f}", f"{explained / plain:.1f}×"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a fifth of the rows")
    rows = 200_000 if parser.parse_args().quick else 1_000_000
    X, y = draw(rows)
    table, trained = named(X), 20_000
    pipeline = fit_pipeline(table[:trained].to_pandas(), y[:trained])
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder) / "data") as service:
        api = service.api
        api.train(model="bulk", data={**table[:trained].to_pydict(), "y": y[:trained].tolist()}, target="y")
        api.train(model="matrix", X=X[:trained].tolist(), y=y[:trained].tolist())
        print_table(
            ["10 numbers and 10 categories, ms", "logitd", "pandas + scikit-learn", "Speed-up"],
            [
                scoring_parquet(api, pipeline, table[: rows // 10]),
                scoring_parquet(api, pipeline, table),
                evaluating(api, pipeline, table, y),
            ],
        )
        print_table(
            ["1,000 rows of 20 features, ms", "With explain", "Plain", "Cost"],
            [
                explaining(api, "Matrix", {"model": "matrix", "X": X[:1000]}),
                explaining(api, "Named rows", {"model": "bulk", "data": table[:1000].to_pylist()}),
            ],
        )


if __name__ == "__main__":
    main()
