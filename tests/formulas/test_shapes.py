"""Shrunken terms find what is there, and little of what is not."""

import numpy as np
import pandas as pd
import pytest

from logitfit.errors import InputError
from logitfit.options import Scorecard, Validation
from logitfit.scoring.curves import Curves
from logitfit.terms.binning import choose_edges, choose_groups
from tests.fit.tables import fit_matrix, fit_table, frame, log_odds, matrix, theta
from tests.formulas.test_fits import scores


def drawn(truth, rows=3000, seed=0, **others):
    """Three normal columns and any others, with labels from these log-odds."""
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.standard_normal((rows, 3)), columns=list("abc"))
    data = data.assign(**{name: draw(random, rows) for name, draw in others.items()})
    return data.assign(y=1 * (random.logistic(size=rows) < truth(data)))


def excess_loss(model, truth, **others):
    """On new rows, over that of the true model."""
    new = drawn(truth, 20_000, 1, **others)
    margins = (np.asarray(each) for each in (log_odds(model, new), truth(new)))
    ours, best = (np.logaddexp(0, np.where(new.y, -each, each)).mean() for each in margins)
    return ours - best


def curved(data):
    return data.a**2 - 1 + 1.5 * data.b * data.c


def wavy(data):
    return data.a + 1.5 * np.sin(3 * data.a)


def test_auto_finds_a_curve_and_a_pair_and_its_formula_can_be_sent_again():
    model = fit_table(data := drawn(curved), formula="auto")
    assert model.estimator == "smooth" and model.formula.startswith("y ~ s(a) + s(b) + s(c) + s(")
    assert "s(b, c)" in model.formula or "s(c, b)" in model.formula
    assert excess_loss(model, curved) < 0.02
    assert excess_loss(fit_table(data, formula=model.formula), curved) < 0.02
    assert excess_loss(fit_table(data, formula="s(a) + s(b, c)"), curved) < 0.02


@pytest.mark.parametrize("formula", ["auto", "scorecard"])
def test_noise_gives_nearly_a_constant(formula):
    def nothing(data):
        return 0 * data.a - 1

    model = fit_table(drawn(nothing, 1000), formula=formula)
    assert excess_loss(model, nothing) < 0.01 and "," not in model.formula


def test_a_tall_table_is_fitted_from_a_samples_hessian_to_the_same_mode(monkeypatch):
    data = drawn(wavy, 6000)
    whole = fit_table(data, formula="s(a) + b")
    monkeypatch.setattr("logitfit.fit.estimators.smooth._HESSIAN_ROWS", 1500)
    monkeypatch.setattr("logitfit.fit.estimators.smooth._HESSIAN_WORK", 0)
    sampled = fit_table(data, formula="s(a) + b")
    assert sampled.converged and np.abs(log_odds(sampled, data) - log_odds(whole, data)).mean() < 0.01


@pytest.mark.parametrize("formula", ["auto", "scorecard"])
def test_terms_that_a_sample_chose_are_fitted_to_all_rows(formula, monkeypatch):
    data = drawn(curved, 9000).assign(w=np.tile([1, 2, 3], 3000))
    whole = fit_table(data, formula=formula, weight="w")
    monkeypatch.setattr("logitfit.values.columns._ROWS_SAMPLED", 3000)
    monkeypatch.setattr("logitfit.values.columns._RARER_ROWS_SAMPLED", 300)
    sampled = fit_table(data, formula=formula, weight="w")
    assert excess_loss(sampled, curved) < excess_loss(whole, curved) + 0.01
    chances = 1 / (1 + np.exp(-log_odds(sampled, data)))
    assert np.average(chances - data.y, weights=data.w) == pytest.approx(0, abs=1e-6)


def test_a_band_covers_the_true_shape_and_the_aic_counts_fewer_terms():
    data = drawn(lambda data: np.tanh(2 * data.a))
    model = fit_table(data, formula="s(a)")
    curves = Curves(model)
    points = [point for point in curves.of(*curves.strongest[0]).curve if abs(point.value) < 2]
    truth = np.tanh(2 * np.array([point.value for point in points])) - np.tanh(2 * data.a).mean()
    low, high = np.array([(point.ci_low, point.ci_high) for point in points]).T
    assert np.mean((low < truth) & (truth < high)) > 0.85 and (high - low).max() < 0.8
    assert 3 < (model.statistics.aic - model.statistics.deviance) / 2 < len(model.beta) - 2
    assert np.ptp(log_odds(model, {"a": [5.0, 50.0, 1e300]})) == 0


def test_a_common_value_gets_an_effect_of_its_own():
    def spiky(data):
        return data.a + 2.0 * (data.amount % 10 == 0)

    amount = {"amount": lambda random, rows: random.integers(60, size=rows)}
    model = fit_table(drawn(spiky, **amount), formula="auto")
    assert "values(amount)" in model.formula and excess_loss(model, spiky, **amount) < 0.02


@pytest.mark.parametrize("formula", ["s(a)", "bins(a) + b", "auto", "scorecard"])
def test_a_monotone_shape_never_turns_whatever_the_other_columns(formula):
    model = fit_table(
        drawn(lambda data: wavy(data) + data.a * data.b), formula=formula, monotone={"a": "increasing"}
    )
    for b in (-2.0, 2.0):
        steps = np.diff(log_odds(model, {"a": np.linspace(-5, 5, 400), "b": b, "c": 0.0}))
        assert steps.min() > -1e-12 and steps.sum() > 2


@pytest.mark.parametrize("formula", ["s(age) + s(plan)", "auto", "scorecard"])
def test_counts_are_repeated_rows_and_order_and_units_change_nothing(formula):
    data = frame(600)[["age", "plan", "w", "y"]].assign(age=lambda rows: rows.age.round())
    model = fit_table(data, formula=formula, weight="w", weight_type="frequency")
    repeated = (
        data.loc[data.index.repeat(data.w)][::-1]
        .drop(columns="w")
        .assign(age=lambda rows: 4 * rows.age + 100)
    )
    margins = log_odds(fit_table(repeated, formula=formula), data.assign(age=4 * data.age + 100))
    np.testing.assert_allclose(margins, log_odds(model, data), atol=1e-3)


@pytest.mark.parametrize("formula", ["auto", "scorecard"])
def test_validation_chooses_its_terms_afresh(formula):
    random = np.random.default_rng(0)
    noise = (
        pd.DataFrame(random.standard_normal((300, 30))).add_prefix("x").assign(y=random.integers(2, size=300))
    )
    model = fit_table(noise, formula=formula, validation=Validation(folds=3))
    assert model.metrics.validation.auc < 0.58 < model.metrics.train.auc


@pytest.mark.parametrize("formula", ["auto", "scorecard", "s(x) + s(c) + s(x, c)"])
@pytest.mark.parametrize(
    "x", [[1.0] * 40, [None, 1.0] * 20, range(40), [0.0] * 39 + [1e150], [-9.0] * 40, [1e-300, 2e-300] * 20]
)
def test_an_odd_column_gives_a_finite_model(formula, x):
    data = {"x": list(x), "c": ["a", None, "b", "a"] * 10, "y": [0] * 20 + [1] * 20}
    model = fit_table(
        data, formula=formula, special={"x": [-9]}, features=None if "s(x)" in formula else ["x", "c"]
    )
    assert model.converged and np.isfinite(theta(model)).all() and np.isfinite(log_odds(model, data)).all()


def test_plain_terms_beside_a_shape_are_still_checked_and_can_be_penalised():
    data = drawn(wavy).assign(twin=lambda rows: 2 * rows.b, leak=lambda rows: (rows.index < 20) * rows.y)
    model = fit_table(data, formula="s(a) + b + twin + leak")
    assert (model.diagnostics.aliased, model.diagnostics.separated) == (["twin"], ["leak"])
    lasso = fit_table(data, formula="s(a) + b + c", penalty=0.03, l1_ratio=1.0, unpenalized=["a"])
    assert lasso.beta[-2:] == [0, 0] and excess_loss(lasso, wavy) < 0.02


@pytest.mark.parametrize(
    ("formula", "options", "told"),
    [
        ("s(a):b", {}, "cannot be crossed"),
        ("s(a, b)", {"monotone": {"a": "increasing"}}, "can turn"),
        ("0 + s(a)", {}, "no intercept"),
        ("auto", {"estimator": "firth"}, "rules out estimator"),
        ("auto", {"penalty": "cv"}, "rules out penalty"),
    ],
)
def test_what_shrinkage_rules_out_is_refused(formula, options, told):
    with pytest.raises(InputError, match=told):
        fit_table(drawn(wavy, 100), formula=formula, **options)


def test_bins_end_where_the_rate_changes_and_like_levels_go_together():
    values, rates = np.arange(30.0), np.repeat([0.1, 0.5, 0.3], 10)
    rows = np.full(30, 100.0)
    assert choose_edges(values, rows, rows * rates, [None]) == ([9, 19], None)
    assert choose_edges(values + 0.25, rows, rows * rates, ["decreasing", "increasing"]) == (
        [10],
        "increasing",
    )
    assert choose_groups(np.array([100, 100, 100, 2, 3.0]), np.array([50, 10, 52, 2, 0.0])) == [1, 0, 1, 1, 1]


def test_a_scorecards_points_add_up_and_its_evidence_is_that_of_its_rows():
    kind = {"kind": lambda random, rows: random.choice(["p", "q", "r"], rows)}
    data = drawn(lambda data: data.a - 2 + (data.kind == "q"), **kind).drop(columns="c").assign(b=1.0)
    data.loc[:299, "a"], data.loc[300:599, "a"] = np.nan, 99
    model = fit_table(
        data, formula="scorecard", special={"a": [99]}, scorecard=Scorecard(points=500, odds=20, pdo=40)
    )
    assert model.formula == "y ~ bins(a) + bins(kind)"
    bins = {(each.feature, each.bin): each for each in model.bins}
    found = scores(model, {"a": [np.nan, 99], "kind": "q"})
    assert found.points == pytest.approx(500 + 40 * np.log2((1 / found.probabilities - 1) / 20))
    assert found.points == pytest.approx(
        [bins["a", name].points + bins["kind", "q"].points for name in ("(missing)", "99")]
    )
    shares = [(data.kind[data.y == label] == "q").mean() for label in (0, 1)]
    own, woe = bins["kind", "q"], np.log(shares[0] / shares[1])
    assert (own.rows, own.rate) == pytest.approx(((data.kind == "q").sum(), data.y[data.kind == "q"].mean()))
    assert (own.woe, own.iv) == pytest.approx((woe, (shares[0] - shares[1]) * woe))
    ranges = [each.points for each in model.bins if each.feature == "a"][:-2]
    assert ranges == sorted(ranges, reverse=True) and len(ranges) > 3


def test_only_a_model_of_bins_and_levels_has_a_scorecard_and_a_small_bin_has_no_rate():
    data = frame().assign(plan=lambda rows: ["rare"] * 3 + list(rows.plan[3:]))
    assert fit_table(data, formula="plan + age").bins is None
    *_, rare = fit_table(data, features=["plan"]).bins
    assert (rare.bin, rare.rows, rare.rate, rare.woe) == ("rare", 3, None, None)


TOWNS = {"town": lambda random, rows: [f"t{number}" for number in random.integers(400, size=rows)]}


def test_by_default_many_separated_levels_are_shrunk_and_a_new_one_is_the_average():
    data = drawn(lambda data: data.a, 1200, **TOWNS).assign(plan=["x", "z"] * 600)
    model = fit_table(data, validation=Validation(folds=3))
    assert model.formula == "y ~ a + b + c + s(town) + plan" and "shrunk" in model.warnings[0]
    assert model.metrics.validation.log_loss < 0.62
    new = {"a": [0.0], "b": 0.0, "c": 0.0, "town": "new", "plan": "x"}
    assert "town" in scores(model, new).warnings[0]
    for rows, options in [(new, {"unknown": "error"}), (new | {"town": "t1", "plan": "new"}, {})]:
        with pytest.raises(InputError, match="never saw"):
            scores(model, rows, **options)
    with pytest.raises(InputError, match="never saw"):
        scores(fit_table(data, unknown="error"), new)
    assert fit_table(data, formula="a + town").estimator == "weak_prior"


def test_by_default_many_other_separated_terms_get_a_ridge():
    model = fit_matrix(*matrix(50, 30), validation=Validation(folds=2))
    assert model.estimator == "penalized" and model.path and "this is a ridge" in model.warnings[0]


def test_the_default_says_when_it_is_a_poor_model():
    def advice(data):
        return " ".join(each for each in fit_table(data).warnings if 'formula: "auto"' in each)

    straight = drawn(lambda data: data.a)
    assert advice(straight) == ""
    assert "The effect of 'a' is clearly not a straight line" in advice(drawn(lambda data: data.a**2 - 1))
    assert "extreme values of 'b'" in advice(straight.assign(b=straight.b.mask(straight.index == 5, 500)))
    X, y = matrix(200, 30)
    assert "overfitted" in advice(pd.DataFrame(X).add_prefix("x").assign(y=y))
