"""A JSON export comes back whole, and a damaged one is refused or does no harm."""

import copy
import json
import random

import pytest
from pydantic import ValidationError

from logitd.exports.service import read_export
from logitfit.errors import InputError
from logitfit.exports.onnx_graph import to_onnx
from logitfit.exports.sql import to_sql
from logitfit.report.page import render_report
from tests.outputs.examples import awkward_request, awkward_rows
from tests.support.service import ok, refused

REMOVED = object()


@pytest.fixture(scope="module")
def exported(api, awkward):
    return ok(api.get(f"/models/{awkward['ref']}/export"))


def changed(document, path, value):
    document = copy.deepcopy(document)
    holder = document
    for key in path[:-1]:
        holder = holder[key]
    if value is REMOVED:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return document


def test_an_import_is_the_same_model(api, awkward, exported):
    reply = api.post("/models/import?name=brought", json=exported)
    model = ok(reply, 201)
    assert (model["ref"], reply.headers["location"]) == ("brought:1", "/models/brought:1")
    assert ok(api.get("/models/brought/export")) == exported | {"name": "brought", "version": 1}
    request = {"data": awkward_rows(20, seed=7), "explain": True, "interval": 0.9}
    assert api.predict("brought", **request) == api.predict(awkward["ref"], **request) | {
        "model": "brought:1"
    }


def test_an_import_is_the_next_version_of_its_name_at_once(api, exported):
    for version in (1, 2):
        assert ok(api.post("/models/import", json=exported | {"name": "twice"}), 201)["version"] == version
        assert api.predict("twice", data=awkward_rows(1))["model"] == f"twice:{version}"


@pytest.mark.parametrize(
    "options",
    [
        {"hyperparameters": {"estimator": "ols"}},
        {"hyperparameters": {"penalty": "cv", "l1_ratio": 1}, "threshold": "f1"},
        {"hyperparameters": {"epochs": 3, "learning_rate": 1e-3, "fit_intercept": False}, "missing": "drop"},
    ],
)
def test_each_kind_of_fit_can_be_imported(api, options):
    model = api.train(**awkward_request(), **options)
    exported = api.get(f"/models/{model['ref']}/export").content
    assert ok(api.post("/models/import", content=exported), 201)["beta"] == model["beta"]


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        (["beta", 0], REMOVED, "beta"),
        (["beta", 0], "0.5", "beta"),
        (["beta", 0], 1e308, "finite"),
        (["positive"], REMOVED, "positive"),
        (["positive"], "no", "two labels"),
        (["threshold"], 2, "threshold"),
        (["format_version"], 3, "later release"),
        (["terms", 0, "inputs", 0], "stranger", "terms"),
        (["terms", 0, "kind"], "category", "kind"),
        (["family"], "linear", "family"),
        (["format_version"], REMOVED, "format_version"),
        (["name"], "../up", "name"),
        (["surprise"], 1, "surprise"),
        (["schema", "features", 0, "name"], "select", "distinct"),
        (["schema", "features", 3, "levels", 0], "O'Brien", "distinct"),
        (["schema", "features", 3, "levels", 0], " padded", "canonical"),
        (["schema", "features", 3, "shares", 0], 0.9, "add up"),
        (["schema", "features", 3, "reference"], "nowhere", "reference"),
        (["covariance", "centred", 0], REMOVED, "covariance.centred"),
        (["covariance", "std_errors", 1], -1, "std_errors"),
        (["profile", "features", 0, "name"], "stranger", "stranger"),
        (["profile", "score", "edges", 0], 5, "rising"),
        (["metrics", "train", "curves", "precision", 0], REMOVED, "curves"),
        (["diagnostics", "aliased"], ["stranger"], "diagnostics"),
    ],
)
def test_a_damaged_export_is_refused(api, exported, path, value, named):
    refused(api.post("/models/import?name=damaged", json=changed(exported, path, value)), named)
    assert api.get("/models/damaged").status_code == 404


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b"[" * 100_000, b'{"alpha": NaN}'], ids=len)
def test_what_is_not_an_export_is_refused(api, body):
    refused(api.post("/models/import", content=body))


def paths(value, path=()):
    """Of every field, and of each list's first entry."""
    yield path
    if isinstance(value, dict):
        for key, part in value.items():
            yield from paths(part, (*path, key))
    elif isinstance(value, list) and value:
        for index in range(len(value)) if path[-1] == "features" else [0]:
            yield from paths(value[index], (*path, index))


ODD_VALUES = [REMOVED, None, 0, -1, 1e-320, 1.7e308, -1.7e308, 10**400, "", "%Q\0", [], {}, True]


def test_whatever_import_accepts_can_be_reported_and_exported(exported):
    changes = [(path, value) for path in list(paths(exported))[1:] for value in ODD_VALUES]
    accepted = 0
    for path, value in random.Random(0).sample(changes, 500):
        try:
            _, model = read_export(json.dumps(changed(exported, path, value)).encode())
            accepted += 1
            assert "</html>" in render_report(model, "odd"), path
            assert to_onnx(model, "odd") and to_sql(model, "postgresql"), path
        except InputError, ValidationError:
            continue
    assert accepted > 50


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["covariance", "centred", 0], -1.0),
        (["covariance", "centred", 2], 1.7e308),
        (["beta", 1], 1e290),
        (["schema", "features", 8, "date_format"], "%Q\0"),
        (["profile", "features"], []),
        (["profile", "features", 0, "means"], None),
        (["positive"], 1.5),
    ],
)
def test_an_odd_model_that_is_accepted_never_fails_a_request(api, exported, path, value):
    reply = api.post("/models/import?name=odd", json=changed(exported, path, value))
    assert reply.status_code in (201, 422)
    if reply.is_success:
        rows = awkward_request()["data"][:30]
        replies = [api.get(f"/models/odd{route}") for route in ("", "/coefficients", "/report")]
        replies.append(api.post("/models/odd/evaluate", json={"data": rows}))
        for accept in ("application/json", "text/csv"):
            request = {"model": "odd", "data": rows, "explain": True, "interval": 0.9, "reasons": 2}
            replies.append(api.post("/predict", json=request, headers={"Accept": accept}))
        assert {reply.status_code for reply in replies} <= {200, 422}


@pytest.mark.parametrize(
    ("path", "value"),
    [(["beta", 1], -2.5), (["alpha"], 0), (["schema", "features", 0, "mean"], 1), (["seal"], REMOVED)],
)
def test_an_edited_equation_keeps_none_of_the_old_models_figures(api, exported, path, value):
    edited = changed(exported, path, value)
    model = ok(api.post("/models/import?name=edited", json=edited), 201)
    assert (model["beta"], model["metrics"], model["statistics"]["aic"]) == (edited["beta"], None, None)
    assert "edited" in model["warnings"][0]
    assert api.items("/models/edited/coefficients")[1]["std_error"] is None
    assert api.items("/models/edited/versions")[0]["auc"] is None
    page = api.get("/models/edited/report").text
    assert "edited after its fit" in page and "AUC" not in page
    found = ok(api.post("/models/edited/evaluate", json={"data": awkward_request()["data"]}))
    assert found["metrics"]["auc"] and found["drift"]["score"] is None
    assert found["drift"]["features"]["select"]["psi"] < 1e-9
    again = ok(api.post("/models/import", content=api.get("/models/edited/export").content), 201)
    assert (again["metrics"], again["warnings"]) == (None, model["warnings"])


def test_a_feature_can_be_edited_out(api, exported):
    edited = changed(changed(exported, ["schema", "features", 1], REMOVED), ["beta", 2], REMOVED)
    refused(api.post("/models/import?name=edited", json=edited), "terms")
    edited = changed(edited, ["terms", 1], REMOVED)
    assert "select" not in ok(api.post("/models/import?name=edited", json=edited), 201)["terms"]


def test_an_edited_threshold_keeps_the_standard_errors(api, exported):
    model = ok(api.post("/models/import?name=edited", json=exported | {"threshold": 0.2}), 201)
    assert model["metrics"] is None and "threshold" in model["warnings"][-1]
    assert api.items("/models/edited/coefficients")[1]["std_error"] > 0


def test_rewriting_the_json_is_no_edit(api, exported):
    text = json.dumps(exported, sort_keys=True, indent=2).replace(".0,", ",")
    assert ok(api.post("/models/import?name=rewritten", content=text), 201)["metrics"] == exported["metrics"]


def test_a_model_with_only_an_intercept_can_be_imported(api):
    model = api.train(data={"x": [1, 2, 3, 4], "y": [0, 1, 1, 1]}, target="y", features=[])
    twin = ok(api.post("/models/import", content=api.get(f"/models/{model['ref']}/export").content), 201)
    assert api.predict(twin["ref"], data=[{}])["probabilities"] == pytest.approx([0.75])
