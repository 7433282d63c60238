"""Formulas on constants, gaps and codes."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from logitfit.errors import InputError
from logitfit.options import Validation
from tests.fit.tables import fit_table, log_odds
from tests.formulas.test_refusals import names
from tests.formulas.test_shapes import drawn
from tests.support.service import Service, ok, refused

DATA = drawn(lambda data: data.a, 600)


@pytest.mark.parametrize(
    ("formula", "values", "special"),
    [
        (None, [0.3, 0.3, 98], {"e": [98]}),
        ("a + sqrt(e)", [0.3, 0.3, None], {}),
        ("a + cut(e, c(0.1))", [0.3, 0.4, None], {}),
        (None, [[0.1, 1.0], [0.7, 1.0], [0.4, 1.0], [0.3, 1.0], [0.2, 1.0], None], {}),
    ],
)
def test_a_constant_with_gaps_gets_no_slope(formula, values, special):
    data = DATA.assign(e=values * (600 // len(values)))
    assert np.abs(fit_table(data, formula=formula, special=special).beta).max() < 3


def test_a_few_gaps_do_not_fill_an_interaction():
    data, points = drawn(lambda data: data.a, 20_000), str(np.linspace(-1, 1, 39).round(2).tolist())
    data.loc[5, "a"] = data.loc[9, "b"] = None
    tracemalloc.start()
    try:
        names(f"cut(a, {points}) * cut(b, {points})", pa.Table.from_pandas(data))
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_rows_with_gaps_keep_their_places_in_a_sparse_interaction():
    data = drawn(lambda data: data.a * data.b, 3000)
    data.loc[::7, "a"] = data.loc[::5, "b"] = None
    model = fit_table(data, formula="cut(a, c(-1, -0.5, 0, 0.5, 1)) * cut(b, c(-1, -0.5, 0, 0.5, 1))")
    residuals = 1 / (1 + np.exp(-log_odds(model, data))) - data.y
    assert [residuals[rows].sum() for rows in (data.a.isna(), data.b.isna())] == pytest.approx(
        [0, 0], abs=1e-4
    )


def test_float32_holds_a_special_code_as_well_as_it_can():
    data = DATA.assign(a=DATA.a.astype(np.float32).astype(float))
    data.loc[::10, "a"] = 99.9
    wide, narrow = (fit_table(each, special={"a": [99.9]}) for each in (data, data.astype({"a": np.float32})))
    assert narrow.beta == pytest.approx(wide.beta)
    assert log_odds(wide, data.astype({"a": np.float32})) == pytest.approx(log_odds(wide, data))


def test_a_factor_is_not_the_number_that_it_is_made_from():
    table = pa.Table.from_pandas(DATA[["a", "y"]].assign(k=[1, 2, 3] * 200))
    for formula in (". + factor(k)", ". - k + factor(k)", ". + factor(k) - k"):
        assert names(formula, table) == ["a", "k[2]", "k[3]"]
    assert names("k + factor(k) - factor(k)", table) == ["k"]
    assert names("a + -1 + factor(k)", table) == ["a", "k[1]", "k[2]", "k[3]"]
    assert names(".^2 + factor(k) - factor(k):a", table) == ["a", "k[2]", "k[3]"]
    with pytest.raises(InputError, match=r"character 1.*cannot be a number too"):
        names("k + factor(k):a", table)


def test_a_fold_may_lack_a_value_that_a_polynomial_needs():
    data = DATA.assign(k=[2] + [0, 1] * 299 + [0])
    assert fit_table(data, formula="a + poly(k, 2)", validation=Validation(folds=3)).metrics.validation


def test_a_text_with_no_word_is_a_gap():
    data = DATA.assign(t=["good food", "bad food", "good", None] * 150)
    assert fit_table(data, formula="text(t)", missing="drop").data.rows_used == 450


@pytest.mark.parametrize("formula", ["y ~ scorecard", "y ~ auto", "y ~ 1"])
def test_a_model_with_no_term_scores_and_can_be_imported(api, formula):
    model = api.train(data={"a": [5] * 400, "y": [0, 1, 1, 1] * 100}, formula=formula)
    route = f"/models/{model['ref']}"
    for extra in ({}, {"explain": True, "interval": 0.9}):
        assert api.predict(model["ref"], data=[{"a": 1}], **extra)["probabilities"] == pytest.approx([0.75])
    ok(api.get(f"{route}/effects"))
    assert api.get(f"{route}/report").is_success and api.get(f"{route}/export?format=sql").is_success
    refused(api.get(f"{route}/export?format=onnx"), "constant")
    ok(api.post("/models/import", json=ok(api.get(f"{route}/export"))), 201)


def test_a_scorecard_skips_a_constant_and_spells_dates(api):
    days = (pd.Timestamp("2020-01-01") + pd.to_timedelta((100 * DATA.a).round(), "D")).dt.strftime("%Y-%m-%d")
    data = {"day": days.tolist(), "k": [1] * 600, "y": DATA.y.tolist()}
    model = api.train(data=data, formula="y ~ bins(day) + bins(k)")
    first, *_ = api.items(f"/models/{model['ref']}/scorecard")
    assert first["bin"].startswith("up to 2019-")
    points = api.predict(
        api.train(data=data, formula=model["formula"], scorecard={})["ref"],
        data=[{"day": "2001-01-01", "k": 1}],
    )
    assert points["points"] == pytest.approx([first["points"]])


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ({"formula": "y ~ k"}, {"formula": "y ~ log(k)"}, "refuse values such as 0"),
        ({"formula": "y ~ k", "special": {"k": [3]}}, {"formula": "y ~ k"}, "special code"),
        ({"formula": "y ~ log(k)"}, {"formula": "y ~ sqrt(k)"}, None),
    ],
)
def test_an_alias_minds_domains_and_codes(api, old, new, told):
    data = {"k": [1, 2, 3, 4, 5] * 120, "y": DATA.y.tolist()}
    name = api.train(data=data, **old)["name"]
    api.train(data=data, model=name, **new)
    ok(api.put(route := f"/models/{name}/aliases/live", json={"version": 1}), 200, 201)
    reply = api.put(route, json={"version": 2})
    assert refused(reply, told, status=409) if told else reply.is_success


def test_the_protocol_lists_an_offset_that_is_a_feature_once(api):
    name = api.train(data=DATA.to_dict("list"), formula="y ~ a + b + offset(b)")["name"]
    assert [each["name"] for each in ok(api.get(f"/v2/models/{name}"))["inputs"]] == ["a", "b"]


def test_gaps_at_the_top_do_not_hide_how_large_lists_are(tmp_path):
    parquet.write_table(pa.table({"e": [None] * 600 + [[0.0] * 1000] * 2000}), file := io.BytesIO())
    with Service(tmp_path / "data", "--no-worker", max_unpacked_bytes=5_000_000) as service:
        refused(service.api.post("/datasets", content=file.getvalue()), status=413)
