"""Exports, run in their engines, against /predict."""

import math
import sqlite3

import numpy as np
import pytest
from scipy.special import expit

from logitfit.errors import InputError
from logitfit.exports.onnx_graph import to_onnx
from logitfit.exports.sql import to_sql
from logitfit.inputs.schema import CategoryFeature, NumberFeature, Schema
from tests.outputs.engines import open_onnx, run_onnx, sql_engine
from tests.outputs.examples import AMOUNT, PLAN, TYPES, awkward_rows
from tests.support.equations import equation_of
from tests.support.service import refused

DIALECTS = ["sqlite", "postgresql", "duckdb"]
everywhere = pytest.mark.parametrize("engine", [*DIALECTS, "onnx"])
in_databases = pytest.mark.parametrize("engine", DIALECTS)
GOOD = awkward_rows(1, seed=5)[0]


@pytest.fixture
def run_export(api, engine, request):
    """Scores rows with a model's export, as the service gives it."""

    def run(model, rows, types=TYPES):
        query = {"format": "onnx"} if engine == "onnx" else {"format": "sql", "dialect": engine}
        reply = api.get(f"/models/{model['ref']}/export", params=query).raise_for_status()
        if engine == "onnx":
            return run_onnx(reply.content, types, rows)
        return sql_engine(engine, request)(reply.text, types, rows)

    return run


@pytest.fixture
def run_equation(engine, request):
    def run(features, beta, rows, alpha=0.0):
        model = equation_of(Schema(features=features), alpha=alpha, beta=list(beta))
        types = {feature.name: feature.type.replace("category", "text") for feature in features}
        if engine == "onnx":
            return run_onnx(to_onnx(model, "test"), types, rows)
        return sql_engine(engine, request)(to_sql(model, engine), types, rows)

    return run


@pytest.fixture(scope="module")
def marked(api):
    """Trained on a file that has its own marks for a gap."""
    random = np.random.default_rng(0)
    cells = [[-999, 30, 50], [1, 2, 3], ["a", "b", "?"], ["2024-01-01", "2024-06-01", "9999-12-31"], [0, 1]]
    lines = [",".join(str(random.choice(values)) for values in cells) for _ in range(200)]
    dataset = api.upload("\n".join(["age,size,plan,until,y", *lines]), missing_values="-999,?,9999-12-31")
    return api.train(dataset=dataset["id"], target="y", features=["age", "size", "plan", "until"])


def predicted(api, model, rows):
    """Row by row, with NaN where the service refuses."""
    replies = [api.post("/predict", json={"model": model["ref"], "data": [row]}) for row in rows]
    assert {reply.status_code for reply in replies} <= {200, 422}
    return [reply.json()["probabilities"][0] if reply.is_success else math.nan for reply in replies]


def assert_same(got, want):
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-12)


def numbers(*names):
    return [NumberFeature(name=name, mean=0.0) for name in names]


@everywhere
def test_an_export_matches_predict(api, awkward, run_export):
    rows = awkward_rows(200, seed=2)
    assert_same(run_export(awkward, rows), api.predict(awkward["ref"], data=rows)["probabilities"])


@everywhere
def test_the_linear_model_is_clipped_as_predict_clips_it(api, linear, run_export):
    rows = [*awkward_rows(50, seed=3), GOOD | {"select": 9}, GOOD | {"select": -9}, GOOD | {"select": None}]
    want = predicted(api, linear, rows)
    assert want[-3:-1] == [1, 0] and math.isnan(want[-1])
    assert_same(run_export(linear, rows), want)


@everywhere
def test_a_row_that_predict_refuses_gets_no_score(api, awkward, run_export):
    faults = [{PLAN: "unseen"}, {PLAN: "OBrien"}, {"zip": "099"}, {"zip": None}, {"floor": 3}]
    faults += [{"select": None}, {"member": None}, {"_0": "maybe"}, {"exposure": None}]
    rows = [GOOD | fault for fault in faults]
    assert np.isnan(predicted(api, awkward, rows)).all()
    rows += [
        GOOD | {name: value} for name in (AMOUNT, "select", "exposure") for value in (math.inf, -math.inf)
    ]
    assert np.isnan(run_export(awkward, [GOOD, *rows])).tolist() == [False] + [True] * len(rows)


@everywhere
def test_extreme_values_score_to_the_ends(api, awkward, run_export):
    rows = [GOOD | {"select": value} for value in (300, -300, 1e300, -1e300, 1.7e308, -1.7e308, 5e-324)]
    rows.append(GOOD | {AMOUNT: 5e-324})
    want = predicted(api, awkward, rows)
    assert want[2:6] == [1, 0, 1, 0]
    assert_same(run_export(awkward, rows), want)


@everywhere
def test_other_spellings_of_a_level_and_of_a_gap(api, awkward, run_export):
    spellings = [{PLAN: "cre\u0300me"}, {PLAN: "NA"}, {PLAN: ""}, {"_0": "YES"}, {"zip": "99.0"}]
    spellings.append({PLAN: "two\xa0\xa0spaces"})
    rows = [GOOD | spelling for spelling in spellings]
    assert_same(run_export(awkward, rows), api.predict(awkward["ref"], data=rows)["probabilities"])


@in_databases
def test_columns_of_text_are_read_as_predict_reads_them(api, awkward, run_export):
    readable = [{AMOUNT: " 12.5 "}, {AMOUNT: "N/A"}, {AMOUNT: ""}, {"select": "-1e-2"}, {"floor": "2.00"}]
    readable += [
        {PLAN: " 100%\t"},
        {"joined": "2021-03-04 12:30:00"},
        {"joined": "2021-03-04T12:30:00+02:00"},
    ]
    unreadable = [{AMOUNT: "12 kg"}, {AMOUNT: "inf"}, {"select": ""}, {"floor": "02"}, {"joined": "now"}]
    unreadable.append({AMOUNT: "1_0"})
    good = {name: None if value is None else str(value) for name, value in GOOD.items()}
    rows = [good | change for change in readable + unreadable]
    want = predicted(api, awkward, rows)
    assert np.isnan(want).tolist() == [False] * len(readable) + [True] * len(unreadable)
    assert_same(run_export(awkward, rows, dict.fromkeys(TYPES, "text")), want)


@in_databases
def test_a_time_that_sql_cannot_read_as_predict_does_gets_no_score(awkward, run_export):
    times = ["10:00:00 +09:00", "10:00:00 PM", "10:00:00 EST"]
    rows = [GOOD | {"joined": f"2021-03-04 {time}"} for time in times]
    got = run_export(awkward, rows, TYPES | {"joined": "text"})
    in_utc = run_export(awkward, [GOOD | {"joined": "2021-03-04 01:00:00"}], TYPES | {"joined": "text"})
    assert np.isnan(got[1:]).all() and (np.isnan(got[0]) or got[0] == in_utc[0])


@everywhere
def test_the_training_files_marks_for_a_gap_are_gaps_at_scoring(api, marked, run_export):
    good = {"age": 40, "size": 2, "plan": "a", "until": "2024-01-31"}
    marks = [{"age": -999}, {"plan": "?"}, {"plan": "-999"}, {"until": "9999-12-31"}, {"size": -999}]
    rows = [good | mark for mark in marks]
    want = predicted(api, marked, [good | dict.fromkeys(mark) for mark in marks])
    assert np.isnan(want).tolist() == [False] * 4 + [True]
    assert_same(predicted(api, marked, rows), want)
    types = {"age": "number", "size": "number", "plan": "text", "until": "date"}
    assert_same(run_export(marked, rows, types), want)


@in_databases
def test_a_level_in_a_column_of_doubles(api, awkward, run_export):
    rows = awkward_rows(10, seed=4)
    assert_same(run_export(awkward, rows, TYPES | {"floor": "number"}), predicted(api, awkward, rows))


@everywhere
def test_a_thousand_features_and_three_thousand_levels(run_equation):
    random = np.random.default_rng(0)
    names, levels = [f"n{index}" for index in range(1000)], [f"l{index:04}" for index in range(3000)]
    category = CategoryFeature(name="c", levels=levels, shares=[1 / 3000] * 3000)
    beta, values = random.normal(0, 0.05, 4000), random.normal(size=(2, 1000))
    rows = [dict(zip(names, row.tolist(), strict=True), c=levels[-1]) for row in values]
    got = run_equation([*numbers(*names), category], beta, rows, alpha=0.3)
    assert_same(got, expit(values @ beta[:1000] + beta[-1] + 0.3))


@everywhere
def test_small_probabilities_keep_their_digits(run_equation):
    margins = np.array([-600.0, -40.0, -1.0])
    got = run_equation(numbers("x"), [1.0], [{"x": margin} for margin in margins.tolist()])
    np.testing.assert_allclose(got, expit(margins), rtol=1e-12)


@everywhere
def test_a_zero_coefficient_still_needs_its_value(run_equation):
    assert_same(run_equation(numbers("x"), [0.0], [{"x": 1e308}, {"x": None}]), [0.5, math.nan])


def test_a_model_of_unnamed_numbers_takes_one_onnx_matrix(api):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(60, 3))
    model = api.train(X=matrix.tolist(), y=random.integers(2, size=60).tolist())
    session = open_onnx(api.get(f"/models/{model['ref']}/export?format=onnx").content)
    want = api.predict(model["ref"], X=matrix.tolist())["probabilities"]
    matrix[0, 1] = math.inf
    assert_same(session.run(["probability"], {"X": matrix})[0], [math.nan, *want[1:]])


def equation(*names):
    return equation_of(Schema(features=numbers(*names)), alpha=0, beta=[1.0] * len(names))


def test_sqlite_does_not_take_an_absent_column_for_a_string(request):
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        sql_engine("sqlite", request)(to_sql(equation("1")), {"x": "number"}, [{"x": 1.0}])


@pytest.mark.parametrize(
    ("dialect", "names"),
    [
        ("sqlite", ["age", "Age"]),
        ("duckdb", ["age", "AGE"]),
        ("postgresql", ["a" * 63 + "1", "a" * 63 + "2"]),
    ],
)
def test_names_that_a_database_would_confuse_are_refused(dialect, names):
    with pytest.raises(InputError, match="apart"):
        to_sql(equation(*names), dialect)


def test_too_many_columns_are_refused():
    model = equation(*(f"n{index}" for index in range(5001)))
    for export in (lambda: to_sql(model), lambda: to_onnx(model, "wide")):
        with pytest.raises(InputError, match="5,001"):
            export()


def test_a_bad_export_request_is_refused(api, awkward):
    refused(api.get(f"/models/{awkward['ref']}/export?format=pmml"), "format")
    refused(api.get(f"/models/{awkward['ref']}/export?format=sql&dialect=oracle"), "dialect")
    refused(api.get(f"/models/{awkward['ref']}/export?format=onnx&dialect=duckdb"), "dialect")
    refused(api.get("/models/nowhere/export"), "nowhere", status=404)


@everywhere
@pytest.mark.parametrize("unknown", ["error", "average"])
def test_an_export_knows_the_spellings_of_training(api, run_export, unknown):
    random = np.random.default_rng(0)
    cells = {
        "town": ["Nice", "Nice", "NICE", "Lyon"],
        "code": ["2.1", "2.10", "3"],
        "member": ["true", "false"],
        "rate": ["5%", "30%"],
        "chol": ["0", "180", "240"],
        "kids": ["0", "2"],
        "y": ["0", "1"],
    }
    lines = [",".join(map(random.choice, cells.values())) for _ in range(200)]
    dataset = api.upload("\n".join([",".join(cells), *lines]), missing_values="chol:0")["id"]
    model = api.train(dataset=dataset, target="y", categorical=["code"], unknown=unknown)
    good = {"town": "Lyon", "code": "3", "member": "true", "rate": 0.2, "chol": 200.0, "kids": 0.0}
    known = [{}, {"town": "NICE"}, {"code": "2.1"}, {"code": "2.10"}, {"member": "0"}, {"chol": 0.0}]
    unseen = [{"town": "Paris"}, {"town": None}, {"code": "2.100"}, {"kids": None}]
    rows = [good | change for change in [*known, *unseen, {"rate": 22.0}]]
    want = predicted(api, model, rows)
    assert np.isnan(want).tolist() == [False] * 6 + [unknown == "error"] * 4 + [True]
    assert_same(
        run_export(model, rows, {name: "text" if type(good[name]) is str else "number" for name in good}),
        want,
    )
