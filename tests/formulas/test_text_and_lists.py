"""Text and embeddings, beside other columns."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from logitfit.errors import InputError
from logitfit.options import Validation
from tests.fit.tables import fit_table, log_odds, matrix, theta
from tests.formulas.test_fits import scores
from tests.outputs.engines import open_onnx, sql_engine
from tests.outputs.test_exports import DIALECTS
from tests.support.service import ok, refused


def messages(rows=400):
    random, filler = np.random.default_rng(0), [f"word{number}" for number in range(150)]
    y = random.integers(2, size=rows)
    clues = np.where(y ^ (random.random(rows) < 0.1), "PRIZE!", "(Réunion)")
    bodies = [" ".join([*random.choice(filler, 7), clue]) for clue in clues]
    return pd.DataFrame({"body": bodies, "size": random.normal(y, 2), "y": y})


def embedded(rows=300):
    X, y = matrix(rows, 6)
    return pd.DataFrame({"emb": list(X[:, :5]), "size": X[:, 5], "y": y}), X


def test_text_is_scikit_learns_tf_idf():
    data = messages()
    model = fit_table(data, formula="text(body)", penalty=1 / len(data))
    words = TfidfVectorizer(min_df=2).fit(data.body)
    peer = LogisticRegression(tol=1e-10, max_iter=1000).fit(words.transform(data.body), data.y)
    assert model.encoding.names == [f"text(body)[{word}]" for word in words.get_feature_names_out()]
    new = ["prize prize, word3", "RE\u0301UNION\tnever-seen", "", "NA"]
    expected = peer.decision_function(words.transform([new[0], "réunion", "", ""]))
    np.testing.assert_allclose(log_odds(model, {"body": new}), expected, atol=1e-4)


@pytest.mark.parametrize("formula", ["text(body) + .", "auto", "text(body) + s(size)"])
def test_text_stands_beside_numbers_with_its_penalty_chosen(formula):
    model = fit_table(messages(), formula=formula, validation=Validation(folds=2))
    assert "text(body)" in model.formula and model.metrics.validation.log_loss < 0.45
    assert (model.path is None) == (model.estimator == "smooth")
    found = scores(model, {"body": ["Your prize", "réunion", None], "size": 0.5}, explain=True)
    assert found.probabilities[0] > 0.75 and found.probabilities[1] < 0.25
    assert found.contributions.shape == (3, 2) and not found.warnings


def test_auto_leaves_out_text_that_is_no_prose():
    data = messages().assign(name=[f"Ann Lee{row}" for row in range(400)])
    assert fit_table(data, formula="auto").diagnostics.ignored == ["name"]


def test_a_list_is_a_term_for_each_place_and_one_feature():
    data, X = embedded()
    model = fit_table(data)
    apart = fit_table(pd.DataFrame(X).add_prefix("x").assign(y=data.y))
    assert model.encoding.names == [*(f"emb[{place}]" for place in range(5)), "size"]
    assert theta(model) == pytest.approx(theta(apart))
    found, expected = (
        scores(model, data, explain=True, interval=0.9),
        scores(apart, pd.DataFrame(X).add_prefix("x"), interval=0.9),
    )
    np.testing.assert_allclose(found.bounds, expected.bounds)
    assert found.contributions.shape == (300, 2)
    assert fit_table(data, formula="auto").formula == "y ~ emb + s(size)"


@pytest.mark.parametrize(
    ("change", "formula", "told"),
    [
        ([1.0, 2.0], None, "In row 3, column 'emb' has 2 values, and not 5"),
        ([1.0, 2.0, None, 4.0, 5.0], None, "In row 3, column 'emb' has a gap or an infinity"),
        ([0.0] * 5, "emb:size", "can only be the term"),
        ([0.0] * 5, "s(emb)", "can only be the term"),
        ([0.0] * 5, "text(size) * emb", "can only be the term"),
    ],
)
def test_a_bad_list_is_refused_with_its_row(change, formula, told):
    data, _ = embedded(20)
    with pytest.raises(InputError, match=told):
        fit_table(
            data.assign(emb=[change if row == 2 else list(each) for row, each in enumerate(data.emb)]),
            formula=formula,
        )


@pytest.fixture(scope="module")
def rows():
    data, _ = embedded()
    return [
        row | {"emb": None if at % 30 == 1 else list(row["emb"])}
        for at, row in enumerate(data.to_dict("records"))
    ]


@pytest.fixture(scope="module")
def model(api, rows):
    return api.train(data=rows, target="y")


def test_lists_come_as_json_lines_parquet_or_tensors(api, rows, model):
    pq.write_table(pa.Table.from_pylist(rows), parquet := io.BytesIO())
    expected = api.predict(model["ref"], data=rows)["probabilities"]
    assert "emb[(missing)]" in model["terms"]
    for content in (parquet.getvalue(), "\n".join(map(json.dumps, rows))):
        dataset = api.upload(content)
        assert dataset["columns"][0]["type"] == "vector"
        assert api.train(dataset=dataset["id"], target="y")["beta"] == pytest.approx(model["beta"])
        reply = api.post(
            f"/predict?model={model['ref']}",
            content=content,
            headers={"Content-Type": "application/octet-stream"},
        )
        assert ok(reply)["probabilities"] == expected
    assert api.predict(model["ref"], data=rows[1:2])["probabilities"] == expected[1:2]
    assert ok(api.get(f"/v2/models/{model['ref']}"))["inputs"][0]["shape"] == [-1, 5]
    tensors = [
        {"name": "emb", "datatype": "FP64", "shape": [1, 5], "data": rows[0]["emb"]},
        {"name": "size", "datatype": "FP64", "shape": [1], "data": [rows[0]["size"]]},
    ]
    assert (
        ok(api.post(f"/v2/models/{model['ref']}/infer", json={"inputs": tensors}))["outputs"][1]["data"][1]
        == expected[0]
    )
    refused(
        api.post("/predict", json={"model": model["ref"], "data": [rows[0] | {"emb": [1]}]}),
        "1 value, and not 5",
    )


def test_an_npy_file_is_a_matrix_and_scores_a_model_of_one_list(api):
    data, X = embedded()
    np.save(file := io.BytesIO(), np.asfortranarray(X[:, :5]))
    dataset = api.upload(file.getvalue())["id"]
    as_matrix = api.train(dataset=dataset, y=data.y.tolist())
    as_lists = api.train(data={"emb": X[:, :5].tolist()}, y=data.y.tolist())
    first, second = (
        api.predict(each["ref"], dataset=dataset)["probabilities"] for each in (as_matrix, as_lists)
    )
    assert first == pytest.approx(second)
    refused(api.post("/datasets", content=file.getvalue()[:-9]), "npy file is damaged")
    np.save(file := io.BytesIO(), np.array([[{}]]))
    refused(api.post("/datasets", content=file.getvalue()), "a matrix of numbers")


@pytest.mark.parametrize("engine", [*DIALECTS, "onnx"])
def test_an_export_reads_lists(api, rows, model, engine, request):
    some = [*rows[:5], rows[0] | {"emb": [1.0, 2.0]}]
    expected = [*api.predict(model["ref"], data=some[:5])["probabilities"], np.nan]
    query = {"format": "onnx"} if engine == "onnx" else {"format": "sql", "dialect": engine}
    reply = api.get(f"/models/{model['ref']}/export", params=query).raise_for_status()
    if engine == "onnx":
        lists = [row["emb"] or [np.nan] * 5 for row in some[:5]] + [[1, 2, np.nan, 4, 5]]
        feed = {"emb": np.array(lists), "size": np.array([row["size"] for row in some])}
        found = open_onnx(reply.content).run(["probability"], feed)[0]
    else:
        if engine == "sqlite":
            some = [row | {"emb": row["emb"] and json.dumps(row["emb"])} for row in some]
        types = {"emb": "text" if engine == "sqlite" else "float8[]", "size": "number"}
        found = sql_engine(engine, request)(reply.text, types, some)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


def test_text_and_lists_have_drift_effects_a_report_and_a_json_export(api):
    data = messages(300).assign(emb=embedded()[0].emb.map(list))
    model = api.train(data=data.to_dict("list"), formula="y ~ text(body) + emb + size")
    path = f"/models/{model['ref']}"
    same, shifted = (
        ok(api.post(f"{path}/evaluate", json={"data": each.to_dict("list")}))["drift"]["features"]
        for each in (data, data.assign(body="prize"))
    )
    assert max(same["body"]["psi"], shifted["emb"]["psi"]) < 1e-6 and shifted["body"]["psi"] > 1
    body = api.items(f"{path}/effects")[0]
    assert {point["value"] for point in body["curve"][:2]} == {"prize", "réunion"}
    assert "strongest words" in api.get(f"{path}/report").raise_for_status().text
    assert (
        ok(api.post("/models/import", json=ok(api.get(f"{path}/export"))), 201)["metrics"] == model["metrics"]
    )
    for form in ("sql", "onnx"):
        refused(api.get(f"{path}/export?format={form}"), "'body' into words")
