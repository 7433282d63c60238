import math

import pytest

from tests.support.examples import FLIPPED, SLOPE, TOY, TOY_CSV, XS, YS, new_name
from tests.support.service import ok, refused

TABLE = {"a": XS * 2, "b": [0] * 8 + [1] * 8, "y": YS * 2}
COLOURS = {"colour": ["blue", "red", "green", "blue"] * 4, "y": [0, 1, 1, 1, 1, 0, 0, 0] * 2}


@pytest.fixture
def name(api):
    """Version 1 scores x = 1 at 0.75, and version 2 at 0.25."""
    name = new_name()
    api.train(**TOY, model=name)
    api.train(**FLIPPED, model=name)
    return name


def means(api, ref):
    return api.predict(ref, X=[[1]])["model"]


def move(api, name, version, alias="production", **more):
    return api.put(f"/models/{name}/aliases/{alias}", json={"version": version, **more})


def test_each_kind_of_ref(api, name):
    assert means(api, name) == means(api, f"{name}@latest") == f"{name}:2"
    ok(move(api, name, 1))
    api.train(**TOY, model=name)
    assert means(api, name) == means(api, f"{name}@production") == means(api, f"{name}:1") == f"{name}:1"
    assert means(api, f"{name}@latest") == f"{name}:3"
    ok(api.delete(f"/models/{name}/aliases/production?force=true"), 204)
    assert means(api, name) == f"{name}:3"
    for ref in (
        f"{name}:0",
        f"{name}:4",
        f"{name}:{10**30}",
        f"{name}@production",
        f"{name}:1@x",
        f"{name}x",
    ):
        refused(api.get(f"/models/{ref}"), name, status=404)


def test_a_deleted_version_is_gone_and_its_number_is_not_reused(api, name):
    assert means(api, f"{name}:2")
    ok(move(api, name, 1, "canary"))
    refused(api.delete(f"/models/{name}:1"), "canary", status=409)
    refused(api.delete(f"/models/{name}"), f"{name}:1")
    ok(api.delete(f"/models/{name}:2"), 204)
    refused(api.delete(f"/models/{name}:2"), status=404)
    refused(api.post("/predict", json={"model": f"{name}:2", "X": [[1]]}), status=404)
    assert api.train(**TOY, model=name)["version"] == 3
    versions = api.items(f"/models/{name}/versions", limit=1)
    assert [(item["version"], item["aliases"]) for item in versions] == [(3, []), (1, ["canary"])]
    [listed] = [item for item in api.items("/models", limit=7) if item["name"] == name]
    assert (listed["ref"], listed["versions"], listed["aliases"]) == (f"{name}:3", 2, {"canary": 1})


def test_coefficients_come_in_pages_with_the_intercept_first(api, name):
    intercept, slope = api.items(f"/models/{name}:1/coefficients", limit=1)
    assert (intercept["term"], slope["term"]) == ("(intercept)", "x0")
    assert [slope["estimate"], slope["std_error"], slope["odds_ratio"]] == pytest.approx(
        [SLOPE, math.sqrt(8 / 3), 9]
    )
    refused(api.get(f"/models/{name}/coefficients?cursor=x"), "cursor")


def test_moves_are_recorded_and_rolled_back_in_one_call(api, name):
    ok(move(api, name, 1, note="first", expected_version=0))
    refused(api.post(f"/models/{name}/aliases/production/rollback"), "no version", status=409)
    refused(move(api, name, 2, expected_version=2, force=True), "points at version 1", status=409)
    for _ in range(2):
        ok(move(api, name, 2))
    assert (
        ok(api.post(f"/models/{name}/aliases/production/rollback"))["ref"] == means(api, name) == f"{name}:1"
    )
    [alias] = api.items(f"/models/{name}/aliases")
    moves = [(item["previous_version"], item["version"], item["note"]) for item in alias["history"]]
    assert moves == [(2, 1, "Rolled back"), (1, 2, None), (None, 1, "first")]
    ok(api.delete(f"/models/{name}/aliases/production?force=true"), 204)
    assert [item["version"] for item in api.items(f"/models/{name}/aliases/production/history")] == [
        None,
        1,
        2,
        1,
    ]


def test_nothing_is_released_by_accident(api, name):
    for alias in ("Production", "PRODUCTION", "Latest"):
        refused(move(api, name, 1, alias), f"`{alias.lower()}`")
    ok(move(api, name, 1))
    refused(api.delete(f"/models/{name}/aliases/production"), "from version 1 to 2", "force", status=409)
    assert means(api, name) == f"{name}:1"
    ok(move(api, name, 2))
    ok(api.delete(f"/models/{name}/aliases/production"), 204)


def test_an_unknown_query_option_is_refused_before_anything_is_done(api, name):
    refused(api.get(f"/models/{name}/coefficients?limit=1&methd=profile"), "methd")
    refused(api.delete(f"/models/{name}:1?dry_run=true"), "dry_run")
    refused(api.post(f"/train?model={name}", json=TOY), "model")
    refused(api.post(f"/models/{name}/evaluate?treshold=0.2", json=TOY), "treshold")
    assert len(api.items(f"/models/{name}/versions")) == 2
    for path in ("/health/live", "/metrics", "/v2", "/docs", f"/models/{name}/report"):
        assert api.get(f"{path}?utm_source=mail").is_success


def test_an_alias_needs_a_version_and_a_name_of_its_own(api, name):
    refused(move(api, name, 3), f"{name}:3", status=404)
    refused(move(api, name, 1, "latest"), "latest")
    refused(move(api, name, 1, notes="x"), "notes")
    as_json = {"Content-Type": "application/json"}
    refused(
        api.put(f"/models/{name}/aliases/x", content="{version: 1}", headers=as_json), "JSON", "character 2"
    )
    refused(api.delete(f"/models/{name}/aliases/none"), status=404)
    refused(api.post(f"/models/{name}/aliases/none/rollback"), status=404)


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        (TABLE, {"data": TABLE, "positive": 0}, "positive"),
        (TABLE, {"data": {**TABLE, "y": [bool(y) for y in TABLE["y"]]}}, "positive"),
        (TABLE, {"data": TABLE, "exclude": ["b"]}, "'b'"),
        (TABLE, {"data": {"b": TABLE["b"], "a": TABLE["a"], "y": TABLE["y"]}}, "order"),
        (TABLE, {"data": TABLE, "categorical": ["b"]}, "category"),
        (TABLE, {"data": {**TABLE, "shift": [0.5] * 16}, "offset": "shift"}, "offset"),
        ({**TABLE, "a": [None, None, *TABLE["a"][2:]]}, {"data": TABLE}, "gaps"),
        (COLOURS, {"data": {**COLOURS, "colour": ["blue", "red"] * 8}}, "'green'"),
        ({**TABLE, "a": [f"{a}%" for a in TABLE["a"]]}, {"data": TABLE}, "another unit"),
        ({**TABLE, "a": [f"{a},5" for a in TABLE["a"]]}, {"data": TABLE}, "spells the numbers"),
    ],
)
def test_a_version_that_reads_rows_differently_needs_force(api, old, new, word):
    name = api.train(data=old, target="y")["name"]
    api.train(model=name, target="y", **new)
    ok(move(api, name, 1))
    refused(move(api, name, 2), word, "force", status=409)
    assert ok(move(api, name, 2, force=True))["history"][0]["forced"]


def test_a_version_that_would_read_a_mark_for_a_gap_as_a_number_needs_force(api):
    name, rows = new_name(), TOY_CSV + "{0},0\n{0},1\n"
    marked = api.upload(rows.format(-999), missing_values="-999")["id"]
    assert api.train(model=name, dataset=marked, target="y")["missing_values"] == ["-999"]
    api.train(model=name, dataset=api.upload(rows.format(""))["id"], target="y")
    ok(move(api, name, 1))
    refused(move(api, name, 2), "'-999' as a gap", status=409)


def test_a_version_that_takes_more_levels_is_compatible(api):
    name = api.train(data={**COLOURS, "colour": ["blue", "red"] * 8}, target="y")["name"]
    api.train(model=name, data=COLOURS, target="y")
    ok(move(api, name, 1))
    assert ok(move(api, name, 2))["version"] == 2
