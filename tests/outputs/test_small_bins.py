"""No outcome rate of only a few rows is stored, exported or drawn."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from logitd.exports.service import read_export
from logitfit.exports.consistency import check_findings
from logitfit.metrics import profile
from logitfit.model.upgrade import upgraded
from logitfit.report.figures import feature_charts
from logitfit.report.page import render_report
from tests.fit.tables import fit_table
from tests.outputs.test_report import Page

SIZES = {"common": 175, "nine": 9, "ten": 10, "two": 2, None: 4}
ROWS = pd.DataFrame(
    {
        "town": [level for level, size in SIZES.items() for _ in range(size)],
        "age": [None] * 3 + np.random.default_rng(0).normal(40, 9, 197).tolist(),
        "y": [0, 1] * 100,
    }
)
HEAVY = ROWS.assign(w=np.where(ROWS.town == "two", 500, 1))


def rated(model):
    bins = model.profile.features[0]
    names = [*bins.levels, "(others)", None]
    assert [rate is None for rate in bins.fitted] == [rate is None for rate in bins.observed]
    return [name for name, rate in zip(names, bins.observed, strict=True) if rate is not None]


@pytest.fixture
def fit_as_released(monkeypatch):
    def fit(data, **options):
        with monkeypatch.context() as patch:
            patch.setattr(profile, "without_small", lambda bins, _: bins)
            model = fit_table(data, **options)
        assert "two" in rated(model)
        return upgraded(replace(model, format_version=1, profile=replace(model.profile, fewest_rows=0)))

    return fit


def test_a_new_model_stores_rates_from_ten_rows_up():
    model = fit_table(ROWS)
    assert rated(model) == ["common", "ten"]
    age = model.profile.features[1]
    assert age.shares[-1] and (age.observed[-1], age.fitted[-1]) == (None, None)
    assert None not in age.observed[:-1] + age.means[:-1]
    assert upgraded(model) is model
    check_findings(model)


def test_the_other_levels_are_one_bin():
    towns = [f"town {index}" for index in range(profile.MAX_LEVELS)] * 10
    for rare, has_rate in ((9, False), (10, True)):
        data = {"town": towns + [f"hamlet {index}" for index in range(rare)]}
        model = fit_table(data | {"y": np.arange(300 + rare) % 7 < 3}, categorical=["town"], penalty=0.1)
        assert ("(others)" in rated(model)) == has_rate


@pytest.mark.parametrize(("weight_type", "more"), [("frequency", ["two"]), ("sampling", []), (None, [])])
def test_only_a_sure_count_stands_for_many_rows(weight_type, more):
    assert rated(fit_table(HEAVY, weight="w", weight_type=weight_type)) == ["common", "ten", *more]


def test_a_level_counts_by_the_rows_that_its_rate_was_taken_from():
    model = fit_table({"town": ["common"] * 99_980 + ["rare"] * 20, "y": [0, 1] * 50_000})
    assert rated(model) == ["common"]


@pytest.mark.parametrize("options", [{}, {"weight": "w", "weight_type": "frequency"}])
def test_a_stored_model_loses_the_same_rates(fit_as_released, options):
    data = HEAVY if options else ROWS
    stored, new = fit_as_released(data, **options), fit_table(data, **options)
    assert stored.profile == new.profile
    check_findings(stored)


@pytest.mark.parametrize(("weight_type", "extra"), [("sampling", 0), ("frequency", 0.123)])
def test_a_stored_model_whose_weights_are_not_counts_keeps_no_rate(fit_as_released, weight_type, extra):
    stored = fit_as_released(HEAVY.assign(w=HEAVY.w + extra), weight="w", weight_type=weight_type)
    assert rated(stored) == []
    section = (
        render_report(stored, "towns").partition("Fitted against observed")[2].partition("</section>")[0]
    )
    assert "No rate is shown" in section and "<svg" not in section


def test_the_report_draws_what_is_left():
    model = fit_table(ROWS)
    charts = {chart.title: chart for chart in feature_charts(model)}
    assert [label for _, label in charts["town"].y.ticks] == ["ten", "common"]
    text = Page(render_report(model, "towns")).text
    for note in ("Levels with too few rows are left out.", "Gaps: too few rows", "fewer than 10 of these"):
        assert note in text


def test_a_small_table_has_no_rates_by_value_and_no_empty_chart():
    model = fit_table(ROWS[:40], features=["age"])
    for bins in (model.profile.score, *model.profile.features):
        assert {*bins.observed, *bins.fitted, *bins.means} == {None}
    assert feature_charts(model) == []


def test_an_export_holds_no_such_rate_and_imports(api):
    model = api.train(data=json.loads(ROWS.to_json(orient="records")), target="y")
    _, exported = read_export(api.get(f"/models/{model['ref']}/export").content)
    assert rated(exported) == ["common", "ten"]
