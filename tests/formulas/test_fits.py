"""Formulas against statsmodels, on designs that patsy builds by the same rules as R."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from scipy.special import logit
from statsmodels.api import families

from logitfit.coefficients import coefficient_table
from logitfit.errors import InputError
from logitfit.options import Validation
from logitfit.scoring.scorer import ScoreOptions, Scorer
from tests.fit.tables import fit_matrix, fit_table, frame, log_odds, matrix, theta

DATA, NEW = frame(900), frame(60, seed=1).assign(age=lambda rows: 3 * rows.age - 80)


def scores(model, rows, **options):
    [found] = Scorer(model).score([pa.Table.from_pandas(pd.DataFrame(rows))], ScoreOptions(**options))
    return found


def natural(x, df):
    """R's ns, as truncated powers (Hastie, Tibshirani and Friedman, equation 5.4)."""
    knots, x = np.quantile(DATA.age, np.linspace(0, 1, df + 1)), np.asarray(x)
    cubes = [
        ((x - knot).clip(min=0) ** 3 - (x - knots[-1]).clip(min=0) ** 3) / (knots[-1] - knot)
        for knot in knots[:-1]
    ]
    return np.column_stack([x - knots[0], *((cube - cubes[-1]) / 100 for cube in cubes[:-1])])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("plan * region + age", None),
        ("age:plan + spend", None),
        ("plan:region + plan", None),
        ("0 + age + plan * region", None),
        ("(age + spend + plan)^2 - age:spend", "(age + spend + plan)**2 - age:spend"),
        ("plan / age", None),
        ("age * spend * plan", None),
        ("factor(w) * age", "C(w) * age"),
        ("log(spend) + sqrt(spend) + log1p(w)", "np.log(spend) + np.sqrt(spend) + np.log1p(w)"),
        ("age + I(age^2) + I(spend^-1)", "age + I(age**2) + I(1 / spend)"),
        ("log(clip(age, 30, 60))", "np.log(np.clip(age, 30, 60))"),
        ("poly(age, 3) * plan", "(age + I(age**2 / 50) + I(age**3 / 2500)) * plan"),
        ("ns(age, df = 4) + region", "natural(age, 4) + region"),
        ("ns(age, 3):plan", "natural(age, 3):plan"),
        ("cut(age, [50, 40]) * plan", "C(1 * (age > 40) + (age > 50)) * plan"),
        ("cut(w, c(-Inf, 2, Inf))", "C(w > 2)"),
        ("1", None),
    ],
)
def test_the_fit_and_its_intervals_are_those_of_the_same_design(ours, theirs):
    model = fit_table(DATA, formula=f"y ~ {ours}")
    peer = smf.glm(f"y ~ {theirs or ours}", DATA, family=families.Binomial()).fit(tol=1e-12)
    assert len(model.beta) + model.hyperparameters.fit_intercept == len(peer.params)
    assert model.statistics.aic == pytest.approx(peer.aic)
    expected, found = peer.get_prediction(NEW).summary_frame(), scores(model, NEW, interval=0.95)
    np.testing.assert_allclose(found.probabilities, expected["mean"], atol=2e-6)
    np.testing.assert_allclose(found.bounds, expected[["mean_ci_lower", "mean_ci_upper"]].T, atol=1e-4)


def test_terms_are_named_ordered_and_tested_as_in_r():
    model = fit_table(DATA, formula="plan:age + log(spend) + age + plan + ns(w, 2)")
    assert model.encoding.names == [
        *("log(spend)", "age", "plan[plus]", "plan[pro]", "ns(w, 2)[1]", "ns(w, 2)[2]"),
        *("plan[plus]:age", "plan[pro]:age"),
    ]
    peer = smf.glm("y ~ plan * age + np.log(spend) + C(w)", DATA, family=families.Binomial()).fit(tol=1e-12)
    tests = peer.wald_test_terms(scalar=True).table.statistic
    for label, other in [("plan:age", "plan:age"), ("ns(w, 2)", "C(w)"), ("log(spend)", "np.log(spend)")]:
        assert model.statistics.wald[label].statistic == pytest.approx(tests[other], rel=1e-4)
    last = coefficient_table(model)[-1]
    assert (last.estimate, last.std_error) == pytest.approx(
        (peer.params["plan[T.pro]:age"], peer.bse["plan[T.pro]:age"]), rel=1e-4
    )


def test_two_factors_with_no_margin_keep_all_their_levels():
    model = fit_table(DATA, formula="plan:region")
    assert model.encoding.names[:2] == ["plan[basic]:region[E]", "plan[plus]:region[E]"]
    assert (len(model.beta), model.diagnostics.aliased) == (12, ["plan[pro]:region[W]"])


def test_a_dot_is_the_default_features_and_a_name_overrides_a_guess():
    data = DATA.assign(id=range(len(DATA)), note="x")
    assert theta(fit_table(data, formula=".")) == pytest.approx(theta(fit_table(data)))
    model = fit_table(data, formula="y ~ . - shop + id + offset(shift)", exclude=["note"], weight="w")
    assert [feature.name for feature in model.schema.features] == ["age", "plan", "spend", "region", "id"]
    assert model.schema.offset == "shift"


def test_a_matrix_takes_a_formula_too():
    X, y = matrix()
    model, crossed = fit_matrix(X, y, formula="x0 * x1 + x2 + x3"), np.column_stack([X, X[:, 0] * X[:, 1]])
    np.testing.assert_allclose(log_odds(model, X), log_odds(fit_matrix(crossed, y), crossed), atol=1e-6)


@pytest.mark.parametrize("formula", [".", "log(spend) * plan", "ns(spend, 3)", "cut(spend, c(20))"])
def test_gaps_and_special_codes_stay_off_the_curve(formula):
    rows = np.arange(len(DATA))
    data = DATA[["spend", "plan", "y"]].assign(spend=DATA.spend.mask(rows % 10 == 0, -1).mask(rows % 10 == 1))
    model = fit_table(data, formula=formula, special={"spend": [-1]})
    assert {"spend[-1]", "spend[(missing)]"} < set(model.encoding.names)
    fitted = scores(model, data).probabilities
    for group in (rows % 10 == 0, rows % 10 == 1):
        assert fitted[group].mean() == pytest.approx(data.y[group].mean(), abs=1e-6)
    if "plan" not in model.encoding.names[0] and len(model.schema.features) == 1:
        others = fit_table(data[rows % 10 > 1], formula=formula)
        np.testing.assert_allclose(log_odds(model, NEW), log_odds(others, NEW), atol=1e-5)


@pytest.mark.parametrize("formula", ["age", "log(clip(age, 1, 99)) + plan", "cut(age, c(30, 40, 50, 60))"])
@pytest.mark.parametrize(("direction", "sign"), [("increasing", 1), ("decreasing", -1)])
def test_a_monotone_effect_never_turns(formula, direction, sign):
    model = fit_table(DATA, formula=formula, monotone={"age": direction})
    steps = sign * np.diff(log_odds(model, {"age": np.arange(-50.0, 150), "plan": "pro"}))
    assert steps.min() >= 0 and (steps.sum() > 0.5) == (direction == "increasing")


def test_counts_and_penalties_act_on_a_formula_as_on_its_columns():
    options = {"penalty": 0.01, "l1_ratio": 0.5, "unpenalized": ["age"]}
    model = fit_table(DATA, formula="age * log(spend)", weight="w", **options)
    repeated = DATA.loc[DATA.index.repeat(DATA.w)]
    columns = {
        "age": repeated.age,
        "log": np.log(repeated.spend),
        "both": repeated.age * np.log(repeated.spend),
    }
    assert theta(model) == pytest.approx(theta(fit_table(columns | {"y": repeated.y}, **options)), abs=1e-5)


def test_a_fold_learns_its_own_knots_and_levels():
    data = DATA.assign(region=["once", *DATA.region[1:]], time=range(len(DATA)))
    data.loc[600:, "age"] += 30
    formula, validation = "ns(age, 3) + plan:region", Validation(fraction=1 / 3, order_by="time")
    held_out = fit_table(data, formula=formula, validation=validation).metrics.validation
    margins = log_odds(fit_table(data[:600], formula=formula), data[600:])
    assert held_out.log_loss == pytest.approx(
        np.logaddexp(0, np.where(data.y[600:], -margins, margins)).mean()
    )


def test_an_interaction_is_shared_equally_among_its_columns():
    model = fit_table(DATA, formula="age:spend + plan")
    found = scores(model, DATA, explain=True, reasons=1)
    np.testing.assert_allclose(
        found.contributions.sum(axis=1) + Scorer(model).baseline, logit(found.probabilities)
    )
    np.testing.assert_allclose(found.contributions[:, 0], found.contributions[:, 2])
    np.testing.assert_allclose(found.contributions.mean(axis=0), 0, atol=1e-12)


def test_an_unseen_level_in_an_interaction_is_the_average_of_the_others():
    model, plans = fit_table(DATA, formula="age * plan"), DATA.plan.value_counts(normalize=True)
    found = scores(model, {"age": 70.0, "plan": [*plans.index, "new"]}, unknown="average", interval=0.9)
    *known, unseen = logit(found.probabilities)
    assert unseen == pytest.approx(plans @ np.array(known))
    assert np.diff(logit(np.array(found.bounds)), axis=0).argmin() == len(plans)


def test_a_value_outside_a_domain_is_refused_with_its_row():
    data = DATA.assign(spend=DATA.spend.mask(DATA.index.isin([3, 6]), 0), w=DATA.w.mask(DATA.index == 3, 0))
    with pytest.raises(InputError, match=r"'spend' has '0.0' in row 7, for which log\(spend\) has no finite"):
        fit_table(data, formula="log(spend)", weight="w")
    with pytest.raises(InputError, match=r"in row 2, for which sqrt\(spend\)"):
        scores(fit_table(DATA, formula="sqrt(spend)"), {"spend": [0.0, -1.0]})
