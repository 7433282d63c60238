import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from logitd.exports.service import read_export
from logitfit.inputs.schema import NumberFeature, Schema
from logitfit.report.charts import round_axis
from logitfit.report.page import render_report
from logitfit.report.terms import MOST_TERMS, odds
from logitfit.terms.matrix import MatrixTerm
from tests.outputs.examples import MARKUP, PLAN, awkward_request
from tests.support.servers import find_program
from tests.support.service import ok, refused


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.attributes, self._texts = html, set(), set(), []
        self.feed(html)
        self.text = " ".join(" ".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        if self.lasttag != "style":
            self._texts.append(data)


def report(api, model):
    reply = api.get(f"/models/{model['ref']}/report").raise_for_status()
    assert reply.headers["content-type"] == "text/html; charset=utf-8"
    return Page(reply.text)


def widened(api, model, width):
    """The model with this many plain numbers, the last of which has the largest coefficient."""
    _, narrow = read_export(api.get(f"/models/{model['ref']}/export").content)
    features = [NumberFeature(name=f"a_rather_long_feature_name_{index}", mean=0.0) for index in range(width)]
    beta = np.linspace(0, 1, width).tolist()
    return replace(narrow, schema=Schema(features=features), terms=[MatrixTerm()], beta=beta, covariance=None)


def test_the_report_has_its_parts_in_order(api, awkward):
    text = report(api, awkward).text
    parts = ["The fit converged.", "Performance is held-out.", "3 features were filled.", "Odds ratio"]
    parts += ["ROC curve", "Precision and recall", "Calibration", "Scores by class", "Confusion matrix"]
    parts += ["Loss history", "Fitted against observed", "validation.folds 3", awkward["data"]["hash"], "jax"]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    assert "Penalty path" not in text


def test_the_figures_are_the_models(api, awkward):
    text = report(api, awkward).text
    row = next(row for row in api.items(f"/models/{awkward['ref']}/coefficients") if row["term"] == "select")
    shown = re.search(r"select (\S+) (\S+) (\S+) < 0.001 (\S+) (\S+) to (\S+)", text).groups()
    want = [
        row["estimate"],
        row["std_error"],
        row["z"],
        *np.exp([row["estimate"], row["ci_low"], row["ci_high"]]),
    ]
    assert list(map(float, shown)) == pytest.approx(want, rel=5e-3)
    held_out = awkward["metrics"]["validation"]
    assert f"AUC {held_out['auc']:.3f} {awkward['metrics']['train']['auc']:.3f} in training" in text
    assert f"{held_out['confusion']['false_negative']:.0f} false negative" in text


def test_names_stay_text_and_nothing_is_fetched(api):
    data = {MARKUP: ['"><img src=x>', "</svg><a href=x>"] * 4, "<u>": ["<em>", "<em>", "</td>", "</td>"] * 2}
    page = report(api, api.train(data=data, target="<u>", positive="<em>"))
    assert not page.tags & {"script", "img", "a", "u", "em", "link", "iframe"}
    assert not page.attributes & {"src", "href"}
    assert "url(" not in page.html and "@import" not in page.html
    assert f"{MARKUP}[</svg><a href=x>]" in page.text


def test_the_verdict_names_what_the_fit_changed(api):
    dose = [0, 0, 0, 0, 1, 1, 1, 1, 1]
    data = {"dose": dose, "copy": dose, "day": ["2020-01-31"] * 9, "y": [1, 1, 0, 0, 1, 1, 1, 1, None]}
    verdict = report(api, api.train(data=data, target="y")).text.partition("Coefficients")[0]
    for finding in (
        r"Performance is in-sample\.",
        r"1 term was separated\. [^.]*: 'dose'\.",
        r"1 term was aliased\. [^.]*: 'copy'\.",
        r"1 column was left out\. [^.]*: 'day'\.",
        r"1 row was dropped\. Of 9: 1 with no target\.",
    ):
        assert re.search(finding, verdict), verdict


def test_an_unfinished_descent_is_called_so(api):
    model = api.train(X=[[0], [0], [1], [1], [1]], y=[0, 1, 1, 1, 0], hyperparameters={"epochs": 2})
    assert "The fit did not converge." in report(api, model).text


def test_the_linear_model_has_no_odds_ratios(api, linear):
    text = report(api, linear).text
    assert "linear probability model" in text and "clipped" in text
    assert "odds ratio" not in text.lower()


def test_a_chosen_penalty_shows_its_path_and_no_standard_errors(api):
    text = report(api, api.train(**awkward_request(), hyperparameters={"penalty": "cv", "l1_ratio": 1})).text
    assert "Penalty path" in text and "Std. error" not in text


def test_a_very_wide_model_makes_a_page_of_bounded_size(api, awkward):
    page = Page(render_report(widened(api, awkward, 50_000), "wide"))
    assert len(page.html) < 1_000_000
    assert f"The {MOST_TERMS:,} main terms of 50,000" in page.text
    assert "name_49999 " in page.text and "name_1 " not in page.text


def test_the_page_fits_a_phone_and_a_desktop(api, awkward):
    chromium = find_program("chromium")
    pages = [report(api, awkward).html, render_report(widened(api, awkward, 1000), "wide")]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(offline=True)
        for html in pages:
            page.set_content(html)
            assert page.locator("tbody:visible").first.locator("tr").count() <= 31
            for summary in page.locator("summary").all():
                summary.click()
            for width in (360, 900, 1280):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.get_by_text("a_rather_long_feature_name_500", exact=True).is_visible()


def test_the_report_follows_an_alias(api, awkward):
    ok(api.put("/models/awkward/aliases/reviewed", json={"version": awkward["version"]}))
    page = report(api, {"ref": "awkward@reviewed"})
    assert awkward["ref"] in page.text and PLAN in page.text
    refused(api.get("/models/awkward@unreviewed/report"), "unreviewed", status=404)


@pytest.mark.parametrize(
    ("estimate", "text"), [(0, "1.00"), (0.7, "2.01"), (-3e-5, "0.999970"), (10, "22,026"), (800, "> 1e300")]
)
def test_an_odds_ratio_near_one_keeps_its_digits(estimate, text):
    assert odds(estimate) == text


@pytest.mark.parametrize(
    "values", [[0, 1], [-3, 7e4], [1e-9, 3e-9], [1.7e9, 1.7e9 + 1], [5, 5], [-1e300, 1e300]]
)
def test_an_axis_covers_its_values_in_a_few_distinct_ticks(values):
    axis = round_axis("", values)
    assert axis.low <= min(values) and max(values) <= axis.high
    assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 7
