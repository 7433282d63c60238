"""What a model keeps of its training, and applies when it scores."""

import json

import pyarrow as pa
import pytest

from tests.support.examples import TOY, XS, YS
from tests.support.service import ok, refused
from tests.tables.samples import as_arrow

ARROW = "application/vnd.apache.arrow.stream"
COLOURS = {"data": {"colour": [("blue", "red")[x] for x in XS], "y": YS}, "target": "y"}


def infer(api, model, datatype, value):
    tensor = {"name": "X", "shape": [1, 1], "datatype": datatype, "data": [value]}
    return api.post(f"/v2/models/{model['ref']}/infer", json={"inputs": [tensor]})


@pytest.mark.parametrize(
    "trained", [{"X": [[40 + 20 * x] for x in XS]}, {"data": {"x0": [40 + 20 * x for x in XS]}}]
)
@pytest.mark.parametrize(
    ("value", "is_far"), [(80, False), (20, False), (81, True), (19, True), (4500, True)]
)
def test_a_number_far_outside_training_is_named_on_every_route(api, trained, value, is_far):
    model = api.train(**trained, y=YS)
    sparse = {"shape": [1, 1], "indptr": [0, 1], "indices": [0], "data": [value]}
    for rows in ({"X": [[value]]}, {"X": sparse}, {"data": [{"x0": value}]}, {"data": {"x0": [str(value)]}}):
        assert [
            "'x0'" in text and "outside" in text for text in api.predict(model["ref"], **rows)["warnings"]
        ] == [True] * is_far
    stream = as_arrow(pa.table({"x0": [float(value)]}), pa.ipc.new_stream)
    arrow = api.post(
        f"/predict?model={model['ref']}", content=stream, headers={"Content-Type": ARROW, "Accept": ARROW}
    )
    for reply in (arrow, infer(api, model, "FP64", value)):
        assert len(json.loads(reply.raise_for_status().headers.get("logitd-warnings", "[]"))) == is_far


def test_a_lost_percent_sign_is_refused_on_the_quick_paths(api):
    model = api.train(data={"rate": [f"{10 + 20 * x}%" for x in XS]}, y=YS)
    for rows in ({"X": [[22]]}, {"data": [{"rate": 22}]}):
        refused(api.post("/predict", json={"model": model["ref"], **rows}), "rate", "%")
    assert infer(api, model, "FP64", 22).status_code == 400
    assert api.predict(model["ref"], X=[[0.3]])["probabilities"] == pytest.approx([0.75])


@pytest.mark.parametrize(
    ("unknown", "score", "status"), [("average", pytest.approx(0.5), 200), ("null", None, 400)]
)
def test_the_model_keeps_its_rule_for_unknowns(api, unknown, score, status):
    model, green = api.train(**COLOURS, unknown=unknown), [{"colour": "green"}]
    assert (model["unknown"], api.predict(model["ref"], data=green)["probabilities"]) == (unknown, [score])
    refused(api.post("/predict", json={"model": model["ref"], "data": green, "unknown": "error"}), "green")
    assert infer(api, model, "BYTES", "green").status_code == status


def test_file_options_apply_to_inline_data_and_are_kept(api):
    data = {"x": [("1.000", "2.000")[x] for x in XS] + [-1, "?"], "zip": [1, 2] * 5, "y": [*YS, 0, 1]}
    query = {
        "wait": 30,
        "decimal": ",",
        "missing_values": "x:-1,?",
        "types": "zip:category",
        "default_missing": False,
    }
    job = api.finish(ok(api.post("/train", params=query, json={"data": data, "target": "y"}), 200, 202))
    model = ok(api.get(f"/models/{job['model']}"))
    assert (model["terms"], model["features"][0]["mean"]) == (["x", "x[(missing)]", "zip[2]"], 1500)
    assert (model["missing_values"], model["decimal"], model["default_missing"]) == (
        ["?", "x:-1"],
        ",",
        False,
    )
    scores = api.predict(model["ref"], data={"x": ["2.000", 2000, -1, None], "zip": [1] * 4})["probabilities"]
    assert scores[0] == scores[1] != scores[2] == scores[3]
    told = {"model": model["ref"], "data": [{"x": "2,000", "zip": 1}]}
    assert ok(api.post("/predict?decimal=.", json=told))["probabilities"] == scores[:1]
    assert (
        ok(
            api.post(
                f"/models/{model['ref']}/evaluate?missing_values=-", json={"data": {"x": ["-"], "zip": [1]}}
            )
        )["drift"]["features"]["x"]["missing_rate"]
        == 1
    )


def test_file_options_need_inline_data_and_count_in_a_retry(api):
    refused(api.post("/train?decimal=,", json=TOY), "go with data")
    key = {"Idempotency-Key": "options"}
    ok(api.post("/train?decimal=,", json=COLOURS, headers=key), 200, 202)
    refused(api.post("/train?decimal=.", json=COLOURS, headers=key), "Idempotency-Key")
