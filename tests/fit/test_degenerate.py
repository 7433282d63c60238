"""Aliased, nearly collinear and separated data."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.special import expit

from logitfit.errors import FitError
from logitfit.options import Start, Validation
from tests.fit.tables import FEATURES, fit_matrix, fit_table, frame, log_odds, matrix, theta


@pytest.mark.parametrize("options", [{}, {"estimator": "firth"}, {"estimator": "ols"}, {"solver": "lbfgs"}])
def test_copies_constants_and_combinations_are_dropped_later_ones_first(options):
    X, y = matrix(columns=3)
    a, b, c = X.T
    model = fit_matrix(np.column_stack([a, np.full(300, 0.1), b, 3 * a, a - b / 7 + 1e4, c, c]), y, **options)
    plain = fit_matrix(X, y, **options)
    assert model.diagnostics.aliased == ["x1", "x3", "x4", "x6"]
    assert np.array(model.beta)[[1, 3, 4, 6]].tolist() == [0, 0, 0, 0]
    assert theta(model)[[0, 1, 3, 6]] == pytest.approx(theta(plain), abs=1e-6)
    assert [error for error in model.covariance.std_errors if error] == pytest.approx(
        plain.covariance.std_errors, rel=1e-5
    )


def test_a_category_nested_in_an_earlier_one_is_aliased():
    data = frame()
    data["side"] = data.region.map({"N": "a", "E": "b", "S": "c", "W": "c"})
    model = fit_table(data, features=["region", "side"])
    assert model.diagnostics.aliased == ["side[b]", "side[c]"]


@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-7, 1e-9])
def test_nearly_collinear_columns_are_kept_and_fitted_accurately(gap):
    X, y = matrix(columns=3)
    near = np.column_stack([X[:, 0], X[:, 0] + gap * X[:, 1], X[:, 2]])
    model, plain = (
        fit_matrix(near, y),
        fit_matrix(np.column_stack([X[:, 0], (near[:, 1] - near[:, 0]) / gap, X[:, 2]]), y),
    )
    assert model.diagnostics.aliased == []
    assert [model.beta[1] * gap, model.beta[2]] == pytest.approx(plain.beta[1:], abs=1e-5)
    assert model.covariance.std_errors[2] * gap == pytest.approx(plain.covariance.std_errors[2], rel=1e-4)


def test_powers_of_a_year_are_all_kept():
    X, y = matrix(columns=1)
    year = 2000 + (8 * X).round()
    powers, centred = year ** [1, 2, 3, 4], (year - 2000) ** [1, 2, 3, 4]
    assert log_odds(fit_matrix(powers, y), powers) == pytest.approx(
        log_odds(fit_matrix(centred, y), centred), abs=1e-4
    )


def test_a_term_that_repeats_the_gap_between_near_twins_is_aliased():
    X, y = matrix(columns=2)
    assert fit_matrix(
        np.column_stack([X[:, 0], X[:, 0] + 1e-6 * X[:, 1], X[:, 1]]), y
    ).diagnostics.aliased == ["x2"]


def separated_by_linear_program(X, y):
    """A term runs away if some direction that misclassifies no row moves it."""
    rows = np.column_stack([np.ones(len(y)), X]) * np.where(y, 1, -1)[:, None]

    def reach(goal):
        return -linprog(-goal, A_ub=-rows, b_ub=np.zeros(len(y)), bounds=(-1, 1)).fun

    return [
        f"x{j}" for j, unit in enumerate(np.eye(rows.shape[1])[1:]) if max(reach(unit), reach(-unit)) > 1e-7
    ]


@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_separation_agrees_with_a_linear_program(seed):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(6, 30), random.integers(1, 6)
    X = np.where(
        random.random(columns) < 0.3,
        random.standard_normal((rows, columns)),
        random.integers(0, random.integers(2, 4), (rows, columns)),
    )
    y = random.random(rows) < expit(X @ random.normal(0, 2, columns))
    y[:2] = False, True
    weights = random.choice([1.0, 2, 3] if seed % 2 else [0.01, 1, 1000], rows)
    model = fit_matrix(X, y, sample_weight=weights)
    kept = [j for j in range(columns) if f"x{j}" not in model.diagnostics.aliased]
    want = [f"x{kept[int(name[1:])]}" for name in separated_by_linear_program(X[:, kept], y)]
    assert model.diagnostics.separated == want
    assert model.estimator == ("weak_prior" if want else "mle")


def test_the_weak_prior_is_on_the_separated_terms_alone():
    X, y = matrix(columns=2)
    flag, amount = 3.0 * (np.arange(300) < 5), np.where(np.arange(300) >= 290, np.arange(300.0), 0)
    y[:5], y[290:] = 1, 0
    X = np.column_stack([X, flag, amount])
    model = fit_matrix(X, y)
    assert model.diagnostics.separated == ["x2", "x3"]
    precision = np.array([0, 0, 0, 3 / 2.5, 2 * amount.std() / 2.5]) ** 2
    design = np.column_stack([np.ones(300), X])
    fitted = expit(design @ theta(model))
    assert design.T @ (fitted - y) + precision * theta(model) == pytest.approx(0, abs=1e-6)
    information = (design.T * (fitted * (1 - fitted))) @ design + np.diag(precision)
    assert model.covariance.std_errors == pytest.approx(
        np.sqrt(np.diag(np.linalg.inv(information))), rel=1e-5
    )


@pytest.mark.parametrize("solver", ["auto", "newton", "lbfgs"])
def test_a_rare_level_with_no_positives_in_tall_data(solver):
    data = frame(70_000)
    data.loc[data.index[data.y == 0][:3], "region"] = "Z"
    model = fit_table(data, features=FEATURES, solver=solver)
    assert model.diagnostics.separated == ["region[Z]"]
    assert -3 < model.beta[-1] < -1


def test_mle_fails_and_names_the_terms():
    with pytest.raises(FitError, match="'x0'"):
        fit_matrix([[0.0], [1], [2], [3]], [0, 0, 1, 1], estimator="mle")


def test_one_crossed_pair_gives_a_huge_but_true_estimate():
    x = np.linspace(-1, 1, 2000)
    y = x > 0
    y[[999, 1000]] = True, False
    model = fit_matrix(x[:, None], y)
    assert model.estimator == "mle" and model.beta[0] > 1000


@pytest.mark.parametrize("outlier", [1e4, 1e6, 1e9])
def test_an_outlier_on_its_own_side_is_not_separation(outlier):
    X, y = matrix(columns=2)
    plain = fit_matrix(X, y)
    model = fit_matrix(np.vstack([X, [outlier, 0]]), np.append(y, plain.beta[0] > 0))
    assert model.estimator == "mle"
    assert theta(model) == pytest.approx(theta(plain), abs=1e-5)


@pytest.mark.parametrize("outlier", [1e4, 1e9])
def test_an_outlier_on_the_wrong_side_flattens_the_slope(outlier):
    X, y = matrix(columns=2)
    X, y = np.vstack([X, [outlier, 0]]), np.append(y, fit_matrix(X, y).beta[0] < 0)
    model = fit_matrix(X, y)
    residuals = expit(log_odds(model, X)) - y
    assert model.estimator == "mle" and abs(model.beta[0]) < 30 / outlier
    assert X.T @ residuals == pytest.approx(0, abs=1e-3)


def test_a_term_seen_only_in_rows_fitted_to_the_last_digit_still_gives_a_model():
    X, y = matrix(columns=1, seed=1)
    plain = fit_matrix(X, y)
    far = np.array([[-60.0, 1], [70.0, 1]]) / [plain.beta[0], 1]
    model = fit_matrix(np.vstack([np.column_stack([X, np.zeros(300)]), far]), np.append(y, [0, 1]))
    assert model.estimator == "mle"
    assert theta(model)[:2] == pytest.approx(theta(plain), abs=1e-6)


def test_near_twins_are_fitted_accurately_beside_a_separated_term():
    X, y = matrix(columns=2)
    flag = 1.0 * (np.arange(300) < 5)
    y[:5] = 1
    near = fit_matrix(np.column_stack([X[:, 0], X[:, 0] + 1e-7 * X[:, 1], flag]), y)
    plain = fit_matrix(np.column_stack([X, flag]), y)
    assert near.diagnostics.separated == ["x2"]
    assert [near.beta[1] * 1e-7, near.beta[2]] == pytest.approx(plain.beta[1:], abs=1e-5)
    assert near.covariance.std_errors[2] * 1e-7 == pytest.approx(plain.covariance.std_errors[2], rel=1e-4)


def test_a_bound_that_blocks_the_way_out_leaves_an_estimate():
    X, y = [[0.0], [0], [0], [0], [1], [1]], [0, 1, 0, 1, 1, 1]
    blocked, open_ = (fit_matrix(X, y, bounds={"x0": bounds}) for bounds in [(None, 2.0), (0.0, None)])
    assert (blocked.estimator, blocked.beta, blocked.diagnostics.at_bound) == ("mle", [2.0], ["x0"])
    assert blocked.covariance.std_errors[1] is None
    assert (open_.estimator, open_.diagnostics.separated) == ("weak_prior", ["x0"])


def test_unpenalised_terms_are_checked_beside_penalised_ones():
    data = frame()
    data.loc[data.index[data.y == 0][:3], "region"] = "Z"
    data["twin"] = data.age
    model = fit_table(data, features=[*FEATURES, "twin"], penalty=0.1, unpenalized=["region", "age", "twin"])
    assert (model.diagnostics.separated, model.diagnostics.aliased) == (["region[Z]"], ["twin"])


def test_gradient_descent_on_separated_data_says_so():
    model = fit_matrix([[0.0], [1], [2], [3]], [0, 0, 1, 1], epochs=50)
    assert (model.converged, model.diagnostics.separated) == (False, ["x0"])


@pytest.mark.parametrize("penalty", [0, 1.0])
@pytest.mark.parametrize(
    "leak",
    [
        lambda y: y * 5.0 + np.linspace(0, 1, len(y)),
        lambda y: np.where(y, "gone", "here"),
        lambda y: np.where(y, np.arange(len(y)), np.nan),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(leak, penalty):
    data = frame()
    model = fit_table(data.assign(closed=leak(data.y)), features=[*FEATURES, "closed"], penalty=penalty)
    assert [text for text in model.warnings if "leak" in text and "by 'closed' alone" in text]


def test_more_terms_than_rows_get_a_cross_validated_ridge():
    model = fit_matrix(*matrix(40, 60))
    assert model.estimator == "penalized" and model.hyperparameters.penalty == model.path.chosen > 0


def test_too_few_positives_to_cross_validate_still_give_a_model():
    model = fit_matrix(matrix(4, 6)[0], [0, 0, 0, 1])
    assert (model.estimator, model.path, model.hyperparameters.penalty) == ("penalized", None, 0.25)


def test_the_ridge_for_a_wide_table_is_the_one_that_can_be_asked_for():
    data = frame(40).assign(code=[f"c{row % 38}" for row in range(40)])
    options = {"features": [*FEATURES, "code"], "validation": Validation(folds=2)}
    chosen, asked = fit_table(data, **options), fit_table(data, penalty="cv", **options)
    assert "plan[basic]" in chosen.encoding.names
    assert theta(chosen) == pytest.approx(theta(asked))
    assert chosen.metrics.validation.log_loss == pytest.approx(asked.metrics.validation.log_loss)


@pytest.mark.parametrize("options", [{}, {"penalty": 1e-9, "unpenalized": ["x0", "x3"]}])
def test_an_aliased_term_whose_bounds_exclude_zero_changes_no_prediction(options):
    X, y = matrix(columns=3)
    twice = np.column_stack([X, X[:, 0]])
    model = fit_matrix(twice, y, bounds={"x3": (0.5, 1.0)}, **options)
    assert (model.beta[3], model.diagnostics.aliased, model.diagnostics.at_bound) == (0.5, ["x3"], [])
    assert log_odds(model, twice) == pytest.approx(log_odds(fit_matrix(X, y), X), abs=1e-6)


def near_twins(gap):
    """The second column less the first is `gap` times the second of the plain columns."""
    X, y = matrix(columns=3)
    X[:, 0] += 3
    near = np.column_stack([X[:, 0], X[:, 0] + gap * X[:, 1], X[:, 2]])
    X[:, 1] = (near[:, 1] - near[:, 0]) / gap
    return near, X, y


def test_near_twins_leave_the_intercepts_error_accurate():
    near, X, y = near_twins(1e-9)
    want = fit_matrix(X, y).covariance.std_errors[0]
    assert fit_matrix(near, y).covariance.std_errors[0] == pytest.approx(want, rel=1e-5)


@pytest.mark.parametrize("gap", [1e-6, 1e-9])
@pytest.mark.parametrize("most", [0.1, 10])
@pytest.mark.parametrize("penalty", [0, 0.01, "cv"])
def test_near_twins_are_fitted_accurately_under_a_bound_or_beside_a_penalty(gap, most, penalty):
    near, X, y = near_twins(gap)
    options = {"penalty": penalty, "unpenalized": ["x0", "x1"]}
    model = fit_matrix(near, y, bounds={"x1": (0.0, most / gap)}, **options)
    plain = fit_matrix(X, y, bounds={"x1": (0.0, most)}, **options)
    assert [model.beta[1] * gap, model.beta[2]] == pytest.approx(plain.beta[1:], abs=1e-5)
    assert model.diagnostics.at_bound == plain.diagnostics.at_bound == (["x1"] if most < 1 else [])


def test_robust_errors_of_separated_terms_come_with_a_warning():
    X, y = [[0.0], [0], [0], [0], [1], [1]], [0, 1, 0, 1, 1, 1]
    assert "too small" in fit_matrix(X, y, covariance="robust").warnings[-1]
    assert "too small" not in fit_matrix(X, y).warnings[-1]


@pytest.mark.parametrize(("bounds", "separated"), [((0.0, None), ["x0", "x1", "x2"]), ((None, 1.0), [])])
def test_complete_separation_of_many_rows_is_judged_within_the_bounds(bounds, separated):
    X = matrix(20_000, 3)[0]
    assert fit_matrix(X, X.sum(axis=1) > 0, bounds={"x0": bounds}).diagnostics.separated == separated


@pytest.mark.parametrize("options", [{}, {"estimator": "firth"}, {"bounds": {"x0": (-9.0, None)}}])
def test_a_separated_term_is_found_however_little_its_rows_weigh(options):
    X, y = matrix(columns=1)
    flag = np.arange(300) == 0
    model = fit_matrix(np.column_stack([X, flag]), y, np.where(flag, 0.01, 1000), **options)
    assert model.diagnostics.separated == ["x1"]


def test_near_twins_hide_no_other_term_of_a_separating_combination():
    X, y = matrix(columns=2)
    base, gap = (4 * X).round().T
    near = np.column_stack([base, base + gap / 2**25, gap + (np.arange(300) < 5)])
    y[:5] = 1
    assert fit_matrix(near, y).diagnostics.separated == ["x0", "x1", "x2"]


@pytest.mark.parametrize("solver", ["auto", "newton", "lbfgs"])
@pytest.mark.parametrize("init", ["zeros", Start(beta=[400, 0], alpha=-200)])
def test_a_fit_that_has_run_until_the_loss_vanishes_is_no_maximum(solver, init):
    X, y = matrix(14, 2)
    X[:, 0] = y
    model = fit_matrix(X, y, solver=solver, init=init)
    assert (model.estimator, model.diagnostics.separated) == ("weak_prior", ["x0", "x1"])
    assert 3 < model.beta[0] < 6


def test_a_least_squares_start_on_near_twins_does_not_lose_a_lasso():
    near, _, y = near_twins(1e-7)
    model = fit_matrix(near, y, penalty=1e-4, l1_ratio=1, solver="lbfgs", init="ols")
    want = log_odds(fit_matrix(near, y, penalty=1e-4, l1_ratio=1), near)
    assert log_odds(model, near) == pytest.approx(want, abs=1e-5)


@pytest.mark.parametrize("value", [1.0, 0.1])
@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"penalty": 0.01}])
def test_a_column_of_one_value_or_blank_acts_through_its_gap_term_alone(value, options):
    data = frame(20_000)
    blank = np.random.default_rng(20_000).random(20_000) < 0.3
    model = fit_table(data.assign(ticked=np.where(blank, np.nan, value)), features=["ticked"], **options)
    plain = fit_table(data.assign(blank=blank * 1.0), features=["blank"], **options)
    assert theta(model) == pytest.approx([plain.alpha, 0, *plain.beta], abs=1e-7)
