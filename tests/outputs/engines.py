"""Runs an export where it is meant to run. Each engine gives NaN for a row with no score."""

import datetime
import os
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import psycopg

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnx
import onnxruntime

_SQL_TYPES = {"number": "double precision", "integer": "bigint"}


def run_sql(connection, expression, types, rows, mark="?"):
    columns = ", ".join(
        '"{}" {}'.format(name.replace('"', '""'), _SQL_TYPES.get(kind, kind)) for name, kind in types.items()
    )
    with closing(connection):
        cursor = connection.cursor()
        cursor.execute(f"CREATE TEMPORARY TABLE t (place integer, {columns})")
        values = [[place, *(row[name] for name in types)] for place, row in enumerate(rows)]
        cursor.executemany(f"INSERT INTO t VALUES ({', '.join([mark] * len(values[0]))})", values)
        scores = [
            score for (score,) in cursor.execute(f"SELECT {expression} FROM t ORDER BY place").fetchall()
        ]
    assert all(score is None or 0 <= score <= 1 for score in scores)
    return np.array(scores, dtype=float)


def sql_engine(dialect, request):
    if dialect == "sqlite":
        return lambda *job: run_sql(sqlite3.connect(":memory:"), *job)
    if dialect == "duckdb":
        return lambda *job: run_sql(duckdb.connect(config={"autoinstall_known_extensions": False}), *job)
    url = request.getfixturevalue("postgres_url")
    # A time zone other than UTC must not move dates.
    return lambda *job: run_sql(psycopg.connect(url, options="-c TimeZone=Asia/Tokyo"), *job, mark="%s")


def open_onnx(exported):
    onnx.checker.check_model(onnx.load_from_string(exported), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported, options, providers=["CPUExecutionProvider"])


def run_onnx(exported, types, rows):
    session, feed = open_onnx(exported), {}
    for given in session.get_inputs():
        name = given.name if given.name in types else given.name.removesuffix("_")
        values = [row[name] for row in rows]
        if given.type == "tensor(string)":
            feed[given.name] = np.array(
                ["" if value is None else str(value) for value in values], dtype=object
            )
        else:
            feed[given.name] = np.array(
                list(map(_days, values)) if types[name] == "date" else values, dtype=float
            )
    return session.run(["probability"], feed)[0]


def _days(text):
    return text and (datetime.date.fromisoformat(text) - datetime.date(1970, 1, 1)).days
