"""A model with every kind of term, through the service and its exports."""

import json
import random

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.special import logit

from logitd.exports.service import read_export
from logitfit.errors import InputError
from logitfit.exports.onnx_graph import to_onnx
from logitfit.exports.sql import to_sql
from logitfit.formula.syntax import written
from logitfit.report.page import render_report
from tests.outputs.examples import AMOUNT, MARKUP, PLAN, TYPES, awkward_request, awkward_rows
from tests.outputs.test_exports import GOOD, everywhere, predicted, run_export  # noqa: F401
from tests.outputs.test_import import REMOVED, changed
from tests.support.service import ok, refused

A, P = written(AMOUNT), written(PLAN)
FORMULAS = {
    "parametric": f"left ~ ns({A}, 3) + poly(select, 2) * member + log(probability) + {P}:select"
    f" + factor(floor):zip + cut(joined, c(18500, 18800)) * _0 + sqrt(clip({A}, 20, 80)):log1p(probability)"
    " + I(select^3) + offset(exposure)",
    "shrunken": f"left ~ s({A}) + s(select, {P}) + s(log(probability)) + bins(joined) + bins(zip) + member"
    f" + s(floor) + values(floor) + s({A}, _0) + offset(exposure)",
}


@pytest.fixture(scope="module", params=FORMULAS)
def model(api, request):
    rows = [row | {AMOUNT: -9} if at % 20 == 0 else row for at, row in enumerate(awkward_request()["data"])]
    options = {"categorical": ["zip"], "special": {AMOUNT: [-9]}, "validation": {"folds": 2}}
    return api.train(data=rows, formula=FORMULAS[request.param], **options)


@everywhere
def test_an_export_matches_predict(api, model, run_export):  # noqa: F811
    odd = [
        {AMOUNT: -9},
        {AMOUNT: 900},
        {AMOUNT: 5e-324},
        {"select": 0},
        {"select": -40},
        {"joined": "2020-08-26"},
    ]
    odd += [
        {"probability": 0},
        {"probability": -2},
        {"select": None},
        {PLAN: "new"},
        {"zip": "new"},
        {"_0": None},
    ]
    rows = [*awkward_rows(60, seed=2), *(GOOD | change for change in odd)]
    want = predicted(api, model, rows)
    assert np.isnan(want).tolist()[:67] == [False] * 66 + [True]
    np.testing.assert_allclose(run_export(model, rows), want, rtol=0, atol=1e-9)


def test_a_row_scores_the_same_alone_in_a_batch_and_by_the_protocol(api, model):
    rows = [row | {"joined": None} for row in awkward_rows(30, seed=4)]
    reply = api.predict(model["ref"], data=rows, explain=True, interval=0.9)
    assert predicted(api, model, rows) == reply["probabilities"]
    totals = [
        reply["baseline"] + sum(parts.values()) + row["exposure"]
        for parts, row in zip(reply["contributions"], rows, strict=True)
    ]
    assert totals == pytest.approx(logit(reply["probabilities"]))


def test_the_quick_path_agrees_to_the_last_bit(api):
    rows = awkward_request()["data"]
    formula = f"left ~ ns({A}, 3) * member + log(probability):{P} + cut(select, c(0, 1))"
    model = api.train(data=rows, formula=formula, special={"select": [rows[0]["select"]]})
    assert (
        predicted(api, model, rows[:40])
        == api.predict(model["ref"], data=rows[:40], reasons=1)["probabilities"]
    )
    refused(
        api.post("/predict", json={"model": model["ref"], "data": [GOOD | {"probability": 0}]}),
        "log(probability)",
        "row 1",
    )


def test_effects_follow_the_scores_and_the_coefficients(api):
    rows = awkward_request()["data"]
    model = api.train(data=rows, formula=f"left ~ ns(select, 3) + member + {A}")
    select, *others = api.items(f"/models/{model['ref']}/effects", limit=2)
    assert (
        select["feature"] == "select"
        and select["importance"] > others[0]["importance"] >= others[1]["importance"]
    )
    for item in (select, *others):
        probes = [GOOD | {item["feature"]: point["value"]} for point in item["curve"]]
        parts = api.predict(model["ref"], data=probes, explain=True)["contributions"]
        assert [point["effect"] for point in item["curve"]] == pytest.approx(
            [each[item["feature"]] for each in parts], abs=1e-9
        )
    no, yes = next(item["curve"] for item in others if item["feature"] == "member")
    [term] = (row for row in api.items(f"/models/{model['ref']}/coefficients") if "member" in row["term"])
    assert yes["ci_high"] - no["ci_low"] == pytest.approx(term["ci_high"])


def test_a_plain_matrix_has_effects_too(api):
    model = api.train(X=[[0], [1], [2], [3]], y=[0, 1, 0, 1], hyperparameters={"penalty": 0.1})
    [item] = api.items(f"/models/{model['ref']}/effects")
    assert item["curve"][-1] == {
        "value": 3,
        "effect": pytest.approx(1.5 * model["beta"][0]),
        "ci_low": None,
        "ci_high": None,
    }


def test_the_report_draws_each_shape_and_pair(api, model):
    page = api.get(f"/models/{model['ref']}/report").raise_for_status().text
    shapes = page.partition("<h2>Shapes</h2>")[2].partition("</section>")[0]
    assert shapes.count("<figure>") > len(TYPES) and 'class="cells' in shapes and 'class="guide' in shapes
    assert MARKUP not in page and "nan" not in shapes


def test_an_export_comes_back_whole_and_an_edited_knot_is_noticed(api, model):
    exported, rows = ok(api.get(f"/models/{model['ref']}/export")), awkward_rows(5, seed=7)
    brought = ok(api.post("/models/import", json=exported), 201)
    assert brought["metrics"] == model["metrics"] and predicted(api, brought, rows) == predicted(
        api, model, rows
    )
    knot = ("terms", 0, "bases", 0, "knots", 0)
    assert ok(api.post("/models/import", json=changed(exported, knot, -500.0)), 201)["metrics"] is None
    refused(api.post("/models/import", json=changed(exported, knot, 500.0)), "each of terms")


def paths(value, path=()):
    yield path
    for key in (
        value if isinstance(value, dict) else range(min(len(value), 2)) if isinstance(value, list) else ()
    ):
        yield from paths(value[key], (*path, key))


def test_a_damaged_term_is_refused_or_does_no_harm(api, model):
    exported, chooser = ok(api.get(f"/models/{model['ref']}/export")), random.Random(0)
    places = [("terms", at, *path) for at, term in enumerate(exported["terms"]) for path in paths(term)]
    for path in chooser.sample(places, 80):
        value = chooser.choice([REMOVED, None, [], 0, -1, 1e300, "select", [1e-300, 1e300]])
        try:
            damaged = read_export(json.dumps(changed(exported, path, value)).encode())[1]
        except InputError, ValidationError:
            continue
        assert to_sql(damaged) and to_onnx(damaged, "test") and render_report(damaged, "test")


def test_a_bad_formula_is_refused_before_any_job(api):
    data = {"x": [1, 2, 0, 4], "y": [0, 1, 0, 1]}
    refused(
        api.post("/train", json={"data": data, "formula": "y ~ x + len(x)"}), "character 9", "no function"
    )
    refused(api.post("/train", json={"data": data, "formula": "y ~ log(x)"}), "row 3", "log(x)")


def test_points_come_in_every_reply_and_an_alias_keeps_their_scale(api):
    rows, scale = awkward_request()["data"], {"points": 500, "odds": 10, "pdo": 30}
    request = {"data": rows, "target": "left", "formula": "scorecard", "model": "card"}
    model = api.train(**request, scorecard=scale)
    reply = api.predict(model["ref"], data=rows[:2])
    assert reply["points"] == pytest.approx(
        500 - 30 * (logit(reply["probabilities"]) + np.log(10)) / np.log(2)
    )
    assert api.predict(model["ref"], data=rows[:2], reasons=2)["points"] == reply["points"]
    table = api.post("/predict", json={"model": "card", "data": rows[:2]}, headers={"Accept": "text/csv"})
    assert table.text.startswith('"probability","label","points"')
    items = api.items(f"/models/{model['ref']}/scorecard", limit=7)
    assert sum(item["rows"] for item in items) == len(rows) * len(model["features"])
    ok(api.put("/models/card/aliases/production", json={"version": 1}), 200, 201)
    api.train(**request)
    refused(api.put("/models/card/aliases/production", json={"version": 2}), "no points", status=409)
    plain = api.train(data=rows, target="left", features=["select"])
    refused(api.get(f"/models/{plain['ref']}/scorecard"), 'formula "scorecard"')
