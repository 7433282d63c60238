import csv
import gzip
import io
import json
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import statsmodels.api as sm
from scipy.special import logit

from logitd.platform.settings import Settings
from logitd.platform.storage import FolderStorage
from tests.support.service import Service, ok, refused, wait_until

CSV, PARQUET = "text/csv", "application/vnd.apache.parquet"
STREAM, FILE = "application/vnd.apache.arrow.stream", "application/vnd.apache.arrow.file"
WRITERS = {
    CSV: pyarrow.csv.CSVWriter,
    PARQUET: pq.ParquetWriter,
    STREAM: pa.ipc.new_stream,
    FILE: pa.ipc.new_file,
}
READERS = {
    CSV: pyarrow.csv.read_csv,
    PARQUET: pq.read_table,
    STREAM: lambda source: pa.ipc.open_stream(source).read_all(),
    FILE: lambda source: pa.ipc.open_file(source).read_all(),
}


def encode(table, media_type):
    sink = io.BytesIO()
    with WRITERS[media_type](sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def send_file(api, content, media_type, accept="*/*", **query):
    return api.post(
        "/predict", content=content, params=query, headers={"Content-Type": media_type, "Accept": accept}
    )


def table_of(reply):
    assert reply.status_code == 200, reply.text
    return READERS[reply.headers["content-type"].split(";")[0]](pa.BufferReader(reply.content))


def test_scores_and_intervals_equal_statsmodels(api, loans, loan_rows, loan_model):
    design = pd.get_dummies(
        loans[["income", "age", "plan", "zip"]].fillna({"plan": "gap", "age": 0}), drop_first=True
    )
    design = sm.add_constant(design.assign(no_age=loans.age.isna()).astype(float))
    fit = sm.GLM(loans.late == "yes", design, sm.families.Binomial(), offset=loans["shift"]).fit(tol=1e-12)
    want = fit.get_prediction(design, offset=loans["shift"]).summary_frame(alpha=0.1)

    reply = api.predict(loan_model, data=loan_rows, interval=0.9)
    assert (reply["model"], reply["positive"], reply["threshold"]) == (loan_model, "yes", 0.5)
    for ours, theirs in {
        "probabilities": "mean",
        "ci_low": "mean_ci_lower",
        "ci_high": "mean_ci_upper",
    }.items():
        assert reply[ours] == pytest.approx(want[theirs].tolist(), abs=1e-6)
    assert reply["labels"] == np.where(want["mean"] > 0.5, "yes", "no").tolist()


@pytest.mark.parametrize("media_type", WRITERS)
def test_every_format_scores_the_same(api, loan_rows, loan_model, media_type):
    table = pa.Table.from_pylist(loan_rows)
    want, content = api.predict(loan_model, data=loan_rows), encode(table, media_type)
    assert api.predict(loan_model, data=table.to_pydict()) == want
    assert ok(send_file(api, content, media_type, model=loan_model)) == want
    assert api.predict(loan_model, dataset=api.upload(content, media_type)["id"]) == want

    reply = send_file(api, content, media_type, media_type, model=loan_model)
    assert table_of(reply).to_pydict() == {"probability": want["probabilities"], "label": want["labels"]}
    assert reply.headers["Logitd-Model"] == loan_model


def test_a_matrix_binds_by_place_or_by_name_dense_or_sparse(api, toy_model):
    sparse = {"shape": [2, 2], "indptr": [0, 1, 2], "indices": [0, 1], "data": [1, 1]}
    for rows in (
        {"X": [[1, 0], [0, 1]]},
        {"X": sparse},
        {"X": [[0, 7, 1], [1, 7, 0]], "feature_names": ["b", "other", "a"]},
        {"data": [{"b": 0, "a": "1", "note": "x"}, {"a": 0, "b": 1}]},
    ):
        reply = api.predict(toy_model, **rows)
        assert (reply["probabilities"], reply["labels"]) == (pytest.approx([0.75, 0.25], abs=1e-6), [1, 0])


def test_a_label_is_positive_only_above_the_threshold(api, toy_model):
    [probability] = api.predict(toy_model, X=[[0, 0]])["probabilities"]
    replies = [api.predict(toy_model, X=[[0, 0]], threshold=cut) for cut in (0, probability)]
    assert [(reply["threshold"], reply["labels"]) for reply in replies] == [(0, [1]), (probability, [0])]


def test_explanations_add_up_and_name_their_reasons(api, loans, loan_rows, loan_model):
    reply = api.predict(loan_model, data=loan_rows, explain=True, reasons=2)
    contributions = pd.DataFrame(reply["contributions"])
    assert list(contributions) == ["income", "age", "plan", "zip"]
    log_odds = reply["baseline"] + contributions.sum(axis=1) + loans["shift"]
    assert log_odds.tolist() == pytest.approx(logit(reply["probabilities"]), abs=1e-10)
    assert contributions.mean().tolist() == pytest.approx([0] * 4, abs=1e-10)
    assert reply["reasons"] == [
        row[row > 0].nlargest(2).index.tolist() for _, row in contributions.iterrows()
    ]


def test_awkward_names_are_the_keys_of_contributions(api):
    names = ['say "%b", \\', "größe}{", "a\nb"]
    X = np.random.default_rng(0).normal(size=(40, 3)).tolist()
    model = api.train(X=X, y=[0, 1] * 20, feature_names=names)
    rows = api.predict(model["ref"], X=X, explain=True)["contributions"]
    assert [list(row) for row in rows] == [model["terms"]] * 40
    assert np.array([list(row.values()) for row in rows]) == pytest.approx(
        (X - np.mean(X, 0)) * model["beta"]
    )


def test_an_unknown_value_is_refused_averaged_or_left_unscored(api, loan_rows, loan_model):
    rows = [loan_rows[0], {**loan_rows[1], "zip": "777"}, {**loan_rows[2], "income": None}]
    refused(api.post("/predict", json={"model": loan_model, "data": rows[:2]}), "'zip'", "row 2", "unknown")

    averaged = api.predict(loan_model, data=rows, unknown="average", explain=True)
    assert (averaged["contributions"][1]["zip"], averaged["contributions"][2]["income"]) == (0, 0)
    assert "'income'" in averaged["warnings"][0] and "row 3" in averaged["warnings"][0]

    request = {
        "data": rows,
        "unknown": "null",
        "explain": True,
        "interval": 0.9,
        "reasons": 4,
        "keep": ["zip"],
    }
    reply = api.predict(loan_model, **request)
    for field in ("probabilities", "labels", "ci_low", "ci_high", "contributions", "reasons"):
        assert [value is None for value in reply[field]] == [False, True, True]

    as_table = api.post("/predict", json={"model": loan_model, **request}, headers={"Accept": STREAM})
    first, second, _ = table_of(as_table).to_pylist()
    assert {name: value for name, value in second.items() if value is not None} == {"zip": "777"}
    assert first["contribution[plan]"] == reply["contributions"][0]["plan"]
    assert [first[f"reason_{place}"] for place in range(1, 5)] == (reply["reasons"][0] + [None] * 4)[:4]
    assert json.loads(as_table.headers["Logitd-Warnings"]) == reply["warnings"]


def test_kept_columns_come_back_as_they_were_sent(api, toy_model):
    reply = ok(send_file(api, b"id,a,b,label\n007,1,0,x\n8,0,0,y\n", CSV, model=toy_model, keep="id,label"))
    assert (reply["keep"], reply["labels"]) == ({"id": ["007", "8"], "label": ["x", "y"]}, [1, 0])

    request = {
        "model": toy_model,
        "data": [{"a": 1, "b": 0, "id": 2**60 + 1, "label": "x"}],
        "keep": ["id", "label"],
    }
    [row] = table_of(api.post("/predict", json=request, headers={"Accept": PARQUET})).to_pylist()
    assert row == {"id": 2**60 + 1, "input_label": "x", "probability": pytest.approx(0.75), "label": 1}


def test_no_text_in_a_csv_reply_is_a_formula(api):
    labels = ["=no()", "@yes"]
    data = {"-x": [0, 0, 0, 1, 1, 1], "y": [labels[i] for i in (0, 0, 1, 0, 1, 1)]}
    model = api.train(data=data, target="y", positive="@yes")["ref"]
    notes = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", "  =1", "-5", "a=b"]
    request = {"model": model, "data": {"-x": [1] * 8, "=note": notes}, "keep": ["=note"], "reasons": 1}
    header, *rows = csv.reader(io.StringIO(api.post("/predict", json=request, headers={"Accept": CSV}).text))
    assert header == ["'=note", "probability", "label", "reason_1"]
    assert [row[0] for row in rows] == [f"'{note}" for note in notes[:6]] + notes[6:]
    assert rows[0][2:] == ["'@yes", "'-x"]


@pytest.mark.parametrize(
    ("accept", "media_type"),
    [
        ("text/html, */*", "application/json"),
        ("application/json, text/csv", "application/json"),
        ("application/json;q=0.5, TEXT/CSV; charset=utf-8", CSV),
        ("text/csv;q=0", "application/json"),
    ],
)
def test_accept_chooses_the_reply(api, toy_model, accept, media_type):
    reply = api.post("/predict", json={"model": toy_model, "X": [[0, 0]]}, headers={"Accept": accept})
    assert reply.headers["content-type"].startswith(media_type)


@pytest.mark.parametrize("rows", [{"X": []}, {"data": []}, {"data": {"a": [], "b": []}}])
def test_no_rows_get_no_scores(api, toy_model, rows):
    reply = api.predict(toy_model, **rows, explain=True, interval=0.9, reasons=1)
    assert [reply[field] for field in ("probabilities", "labels", "contributions", "ci_low")] == [[]] * 4
    assert table_of(send_file(api, b"a,b\n", CSV, PARQUET, model=toy_model)).column_names == [
        "probability",
        "label",
    ]


@pytest.fixture(scope="module")
def long_table():
    random = np.random.default_rng(0)
    return pa.table(
        {"id": np.arange(150_000), "a": random.integers(0, 2, 150_000), "b": random.random(150_000)}
    )


@pytest.mark.parametrize("media_type", WRITERS)
def test_a_long_file_is_answered_in_order(api, toy_model, long_table, media_type):
    content = encode(long_table, media_type)
    reply = table_of(send_file(api, content, media_type, media_type, model=toy_model, keep="id"))
    assert reply["id"].cast(pa.int64()).equals(long_table["id"]) and reply["label"].equals(long_table["a"])


def test_a_long_json_body_and_a_small_file_that_unpacks_long_are_answered_whole(api, toy_model, long_table):
    reply = api.predict(toy_model, data=long_table.to_pydict(), keep=["id"])
    assert (reply["labels"], reply["keep"]["id"]) == (long_table["a"].to_pylist(), list(range(150_000)))
    packed = gzip.compress(b"a,b\n" + b"1,0\n0,1\n" * 200_000)
    assert ok(send_file(api, packed, "application/gzip", model=toy_model))["labels"] == [1, 0] * 200_000


def test_a_kept_column_may_change_type_in_a_long_file_unless_the_reply_is_typed(api, toy_model):
    content = b'{"a":1,"b":0,"id":1}\n' * 70_000 + b'{"a":1,"b":0,"id":"=x"}\n'
    query = {"model": toy_model, "keep": "id"}
    assert (
        send_file(api, content, "application/x-ndjson", CSV, **query)
        .text.splitlines()[-1]
        .startswith('"\'=x"')
    )
    refused(send_file(api, content, "application/x-ndjson", PARQUET, **query), "'id'", "type")


def test_a_misspelt_field_in_a_big_body_is_named(api, toy_model):
    refused(api.post("/predict", json={"model": toy_model, "x": [[0.5, 0.5]] * 150_000}), "x: Unknown field")


def test_a_fault_in_the_last_row_of_a_long_file_is_still_a_refusal(api, toy_model, long_table):
    content = encode(long_table, CSV) + b"0,oops,0\n"
    refused(send_file(api, content, CSV, CSV, model=toy_model), "'a'", "row 150,001")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"X": [[1, 2, 3]]}, ["3 columns", "2 features"]),
        ({"X": [[1, 2], [3]]}, ["ow 2"]),
        ({"X": [[1, "2"]]}, ["X"]),
        ({"data": [{"a": 1, "bb": 2}]}, ["'b'"]),
        ({}, ["X", "data", "dataset"]),
        ({"X": [[1, 2]], "data": [{"a": 1, "b": 2}]}, ["X", "data"]),
        ({"X": [[1, 2]], "y": [1]}, ["no y", "evaluate"]),
        ({"X": [[1, 2]], "explian": True}, ["explian"]),
        ({"X": [[1, 2]], "threshold": 1.5}, ["threshold"]),
        ({"X": [[1, 2]], "threshold": True}, ["threshold"]),
        ({"X": [[1, 2]], "interval": 95}, ["interval"]),
        ({"X": [[1, 2]], "reasons": 0}, ["reasons"]),
        ({"X": [[1, 2]], "keep": ["a"]}, ["keep"]),
        ({"data": [{"a": 1, "b": 2}], "keep": ["id"]}, ["'id'", "keep"]),
    ],
)
def test_a_bad_request_names_its_cause(api, toy_model, fields, words):
    refused(api.post("/predict", json={"model": toy_model, **fields}), *words)


def test_other_refusals(api, toy_model):
    refused(api.post("/predict", json={"model": "absent", "X": [[1]]}), "absent", status=404)
    refused(api.post("/predict", json={"model": toy_model, "dataset": "absent"}), "absent", status=404)
    refused(send_file(api, b"a,b\n1,2\n", CSV), "model")
    refused(send_file(api, b"a,b\n1,2\n", CSV, model=toy_model, treshold=0.3), "treshold")
    refused(
        api.post("/predict", params={"model": toy_model}, files={"file": b"a,b\n1,2\n"}), "body", status=415
    )
    refused(api.post("/predict?model=other", json={"model": toy_model, "X": [[1, 2]]}), "model", "both")


def test_options_of_a_json_body_may_stand_in_the_query(api, toy_model):
    reply = ok(api.post("/predict", params={"model": toy_model, "threshold": 0.1}, json={"X": [[0, 0]]}))
    assert reply["labels"] == [1]


def test_a_scoring_key_scores_rows_but_not_data_sets_and_no_file_is_left(
    api, toy_model, long_table, tmp_path
):
    export = ok(api.get(f"/models/{toy_model}/export", params={"format": "json"}))
    with Service(tmp_path / "data", "--no-worker", api_keys="full", predict_keys="scoring") as service:
        ok(service.api.post("/models/import", json=export), 201)
        dataset = service.api.upload(b"a,b\n1,0\n")["id"]
        service.api.headers["Authorization"] = "Bearer scoring"
        assert service.api.predict("scoring-toy", X=[[1, 0]])["labels"] == [1]
        request = {"model": "scoring-toy", "dataset": dataset}
        refused(service.api.post("/predict", json=request), "dataset", status=403)

        table_of(send_file(service.api, encode(long_table, CSV), CSV, CSV, model="scoring-toy"))
        refused(send_file(service.api, encode(long_table, CSV), CSV, model="scoring-toy", keep="absent"))
        assert not list((service.data_dir / "scratch").iterdir())
        service.api.headers["Authorization"] = "Bearer full"
        assert "logitd_rows_scored_total 150001.0" in service.api.get("/metrics").text


def test_swagger_shows_the_request_and_the_reply(api):
    operation = ok(api.get("/openapi.json"))["paths"]["/predict"]["post"]
    request, reply = operation["requestBody"]["content"], operation["responses"]["200"]["content"]
    assert request["application/json"]["schema"]["$ref"].endswith("/PredictRequest")
    assert reply["application/json"]["schema"]["$ref"].endswith("/Prediction")
    assert set(WRITERS) <= set(request) & set(reply)


def test_a_mark_for_a_gap_that_training_was_told_holds_in_every_format(api):
    content = "x,y\n" + "-999,1\n" * 3 + "-999,0\n1,0\n1,1\n2,0\n2,1\n"
    model = api.train(dataset=api.upload(content, missing_values="-999")["id"], target="y")["ref"]
    dataset = api.upload("x\n-999\n1.5")["id"]
    for rows in ({"X": [[-999], [1.5]]}, {"data": [{"x": -999}, {"x": 1.5}]}, {"dataset": dataset}):
        assert api.predict(model, **rows)["probabilities"] == pytest.approx([0.75, 0.5])
    reply = send_file(api, encode(pa.table({"x": [-999, 1.5]}), STREAM), STREAM, STREAM, model=model)
    assert pa.ipc.open_stream(reply.content).read_all()["probability"].to_pylist() == pytest.approx(
        [0.75, 0.5]
    )


def test_the_sweep_of_dead_requests_files_spares_a_slow_upload(service, api, toy_model):
    storage = FolderStorage(Settings(data_dir=service.data_dir), service.data_dir)

    def slowly():
        yield b"a,b\n" + b"1,0\n" * 300_000
        for body in wait_until(lambda: list(storage.scratch_folder.glob("*/body"))):
            os.utime(body.parent, (0, 0))
        storage.sweep_scratch()
        yield b"0,0\n"

    scores = table_of(send_file(api, slowly(), CSV, STREAM, model=toy_model))["probability"]
    assert scores.to_numpy() == pytest.approx(np.array([0.75] * 300_000 + [0.25]), abs=1e-6)


def test_rows_that_each_bring_their_own_key_are_scored(api, toy_model):
    rows = [{"a": row % 2, "b": 0, f"note {row}": 1} for row in range(1000)]
    assert api.predict(toy_model, data=rows)["probabilities"] == pytest.approx([0.25, 0.75] * 500, abs=1e-6)
