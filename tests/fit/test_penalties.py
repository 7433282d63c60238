from dataclasses import replace

import numpy as np
import pytest
from glum import GeneralizedLinearRegressor
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit

from logitfit.fit.feasibility import penalty_folds
from logitfit.options import Spec, Validation
from logitfit.solvers.minimizer import Minimizer
from logitfit.solvers.solution import Status
from logitfit.values.columns import TrainingSet
from tests.fit.tables import FEATURES, dummies, fit_matrix, fit_table, frame, log_odds, matrix, rows_of, theta


def worst_violation(X, y, model, lower=-np.inf, upper=np.inf, exempt=()):
    """Of the optimality conditions, in standardised units: a proximal step from the optimum stays there."""
    options, spread = model.hyperparameters, X.std(axis=0)
    beta, residuals = model.beta * spread, expit(model.alpha + X @ model.beta) - y
    strength = options.penalty * ~np.isin(np.arange(len(beta)), exempt)
    moved = beta - X.T @ residuals / len(y) / spread - strength * (1 - options.l1_ratio) * beta
    shrunk = np.sign(moved) * np.maximum(np.abs(moved) - strength * options.l1_ratio, 0)
    return max(abs(residuals.mean()), np.abs(np.clip(shrunk, lower * spread, upper * spread) - beta).max())


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from([0, 0.5, 1]),
    st.sampled_from([1e-4, 0.01, 0.1]),
    st.sampled_from(["auto", "newton", "lbfgs"]),
    st.booleans(),
)
def test_the_optimality_conditions_hold(seed, l1_ratio, penalty, solver, bounded):
    X, y = matrix(120, 8, seed, correlation=0.9)
    X *= np.geomspace(0.01, 100, 8)
    bounds = {"x1": (0.0, None), "x2": (None, 0.0), "x3": (0.5, 1.0)} if bounded else {}
    lower, upper = np.full(8, -np.inf), np.full(8, np.inf)
    if bounded:
        lower[[1, 3]], upper[[2, 3]] = (0, 0.5), (0, 1)
    model = fit_matrix(
        X, y, penalty=penalty, l1_ratio=l1_ratio, solver=solver, bounds=bounds, unpenalized=["x0"]
    )
    assert worst_violation(X, y, model, lower, upper, exempt=[0]) < 1e-6
    assert np.all((lower <= model.beta) & (model.beta <= upper))


@pytest.mark.parametrize("options", [{}, {"solver": "lbfgs"}, {"epochs": 5000, "learning_rate": 0.5}])
def test_the_elastic_net_is_glums_with_exact_zeros(options):
    X, y = matrix(300, 8)
    peer = GeneralizedLinearRegressor(family="binomial", alpha=0.03, l1_ratio=0.7, gradient_tol=1e-10).fit(
        X, y
    )
    model = fit_matrix(X, y, penalty=0.03, l1_ratio=0.7, standardize=False, **options)
    assert theta(model) == pytest.approx(np.append(peer.intercept_, peer.coef_), abs=1e-6)
    assert np.array_equal(np.array(model.beta) == 0, peer.coef_ == 0) and 0 in model.beta


def test_a_lasso_gives_every_level_a_term_though_they_add_up_to_the_intercept():
    data = frame()
    model = fit_table(data, features=FEATURES, penalty=0.001, l1_ratio=1)
    assert worst_violation(dummies(data, drop_first=False)[:, 1:], data.y.to_numpy(), model) < 1e-6


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_lasso_with_far_more_columns_than_rows(form):
    X, y = matrix(80, 600, correlation=0.3)
    X[np.abs(X) < 1.2] = 0
    assert worst_violation(X, y, fit_matrix(form(X), y, penalty=0.01, l1_ratio=1)) < 1e-6


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_curve_is_that_of_separate_fits_to_each_fold(l1_ratio):
    X, y = matrix(200, 8, seed=2)
    model = fit_matrix(X, y, penalty="cv", l1_ratio=l1_ratio)
    path = model.path
    best = int(np.argmin(path.log_loss))
    assert path.chosen == path.penalties[best] == model.hyperparameters.penalty
    assert 0 < best < len(path.penalties) - 1
    total = 0
    for fitted, held_out in rows_of(penalty_folds(TrainingSet(inputs=[], y=y == 1), Spec())):
        scores = log_odds(
            fit_matrix(X[fitted], y[fitted], penalty=path.chosen, l1_ratio=l1_ratio), X[held_out]
        )
        total += (np.logaddexp(0, scores) - y[held_out] * scores).sum()
    assert path.log_loss[best] == pytest.approx(total / 200, abs=1e-4)
    assert worst_violation(X, y, model) < 1e-6


def test_an_unpenalised_level_that_is_separated_in_one_fold_does_not_spoil_the_curve():
    data = frame(600)
    data.loc[[*data.index[data.y == 0][:4], data.index[data.y == 1][0]], "region"] = "Z"
    options = {"features": FEATURES, "unpenalized": ["region"]}
    model = fit_table(data, penalty="cv", **options)
    total = 0
    for fitted, held_out in rows_of(penalty_folds(TrainingSet(inputs=[], y=data.y.to_numpy() == 1), Spec())):
        rows = data.iloc[held_out]
        scores = log_odds(fit_table(data.iloc[fitted], penalty=model.path.chosen, **options), rows)
        total += (np.logaddexp(0, scores) - rows.y * scores).sum()
    assert min(model.path.log_loss) == pytest.approx(total / 600, abs=1e-3)


@pytest.mark.parametrize("unit", [1, 1e5, 1e6, 1e9])
def test_a_ridge_on_raw_columns_shares_an_effect_among_parts_and_their_total(unit):
    X, y = matrix(columns=2)
    X = np.column_stack([X, X.sum(axis=1)]) * unit
    model = fit_matrix(X, y, penalty=1 / 300, standardize=False)
    # The shortest beta that gives these scores has no part along (1, 1, -1).
    assert (model.beta[0] + model.beta[1]) * unit == pytest.approx(model.beta[2] * unit, abs=1e-6)
    slope = X.T @ (expit(log_odds(model, X)) - y) / 300 + np.array(model.beta) / 300
    assert slope / unit == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_a_sparse_lasso_that_keeps_hundreds_of_terms(l1_ratio):
    X, y = matrix(1500, 600, correlation=0.1)
    X[np.abs(X) < 2.3] = 0
    model = fit_matrix(sparse.csr_array(X), y, penalty=0.001, l1_ratio=l1_ratio)
    assert 450 < np.count_nonzero(model.beta) < 600
    assert worst_violation(X, y, model) < 1e-6


def test_the_ridge_path_starts_near_the_null_model_however_many_terms_act_together():
    X, y = matrix(80, 600, correlation=0.95)
    y = X.mean(axis=1) > 0
    path = fit_matrix(X, y, penalty="cv").path
    assert path.log_loss[0] > 0.55 > 2 * min(path.log_loss)


def test_empty_columns_change_no_other_coefficient():
    X, y = matrix(columns=6)
    X[X < 0.5] = 0
    places = np.arange(6) * 500 + 7
    spaced = np.zeros((300, 3500))
    spaced[:, places] = X
    options = {"penalty": 0.01, "l1_ratio": 0.5}
    model = fit_matrix(
        sparse.csr_array(spaced), y, unpenalized=["x0", "x7"], bounds={"x507": (0.25, 0.3)}, **options
    )
    plain = fit_matrix(X, y, unpenalized=["x0"], bounds={"x1": (0.25, 0.3)}, **options)
    assert theta(model)[[0, *(places + 1)]] == pytest.approx(theta(plain), abs=1e-6)
    assert np.count_nonzero(model.beta) == np.count_nonzero(plain.beta)
    assert (model.diagnostics.aliased, model.diagnostics.at_bound) == (["x0"], ["x507"])


def with_repeats():
    data = frame(1500)
    return data.assign(
        smoker=np.where(data["shift"] > 0, "yes", "no"),
        twin=-3 * data.age,
        tier=data.plan.map({"basic": "low", "plus": "low", "pro": "top"}),
    )


@pytest.mark.parametrize("penalty", [0.02, 0.005, 1e-3, 1e-4])
@pytest.mark.parametrize("standardize", [True, False])
def test_a_lasso_on_repeated_terms_has_one_answer(penalty, standardize):
    data = with_repeats()
    options = {"penalty": penalty, "l1_ratio": 1, "standardize": standardize}
    options["features"] = [*FEATURES, "smoker", "twin", "tier"]
    model = fit_table(data, max_iter=30, **options)
    for rows, other in [(data[::-1], {}), (data, {"init": "random"}), (data, {"solver": "lbfgs"})]:
        again = fit_table(rows, **options, **other)
        assert theta(again) == pytest.approx(theta(model), abs=1e-5)
        assert np.array_equal(theta(again) == 0, theta(model) == 0)
    beta = dict(zip(model.encoding.names, model.beta, strict=True))
    assert beta["smoker[no]"] == beta["tier[low]"] == beta["tier[top]"] == 0 < beta["smoker[yes]"]
    if standardize:
        assert beta["twin"] == 0 < beta["age"]
        plain = fit_table(data, **options | {"features": [*FEATURES, "smoker"]})
        assert log_odds(model, data) == pytest.approx(log_odds(plain, data), abs=1e-5)


def distance_from_the_ridge(X, y, model):
    """The length of an exact Newton step, in standardised units."""
    spread, options = X.std(axis=0), model.hyperparameters
    Z, fitted = np.column_stack([np.ones(len(y)), (X - X.mean(axis=0)) / spread]), expit(log_odds(model, X))
    ridge = options.penalty * np.append(0, np.ones(len(spread)) if options.standardize else spread**-2)
    gradient = Z.T @ (fitted - y) / len(y) + ridge * np.append(0, model.beta * spread)
    hessian = (Z.T * fitted * (1 - fitted)) @ Z / len(y) + np.diag(ridge)
    return np.abs(np.linalg.solve(hessian, gradient)).max()


@pytest.mark.parametrize("few_rows", [True, False], ids=["Newton", "L-BFGS"])
@pytest.mark.parametrize(
    ("correlation", "penalty", "standardize"),
    [(0.99, 1e-2, True), (0.9999, 1e-6, True), (0.99, 1e-4, True), (0.99, 1e-2, False)],
)
def test_tol_holds_for_a_wide_correlated_ridge(monkeypatch, few_rows, correlation, penalty, standardize):
    monkeypatch.setattr("logitfit.solvers.minimizer.has_few_rows", lambda design: few_rows)
    X, y = matrix(60, 1000, correlation=correlation)
    X *= np.geomspace(0.01, 100, 1000)
    model = fit_matrix(X, y, penalty=penalty, standardize=standardize)
    assert model.converged and distance_from_the_ridge(X, y, model) < 1e-6


def test_a_path_ends_with_a_warning_where_a_fold_does_not_converge(monkeypatch):
    (X, y), minimize = matrix(), Minimizer.minimize

    def stalling(self, penalty, *arguments, **options):
        solution = minimize(self, penalty, *arguments, **options)
        return replace(solution, status=Status.STALLED) if penalty.ridge[1] < 1 and self.parent else solution

    monkeypatch.setattr(Minimizer, "minimize", stalling)
    model = fit_matrix(X, y, penalty="cv", validation=Validation(folds=3))
    assert min(model.path.penalties) > 0.9
    assert sum("did not converge" in warning for warning in model.warnings) == 2


@pytest.mark.parametrize("penalty", [1e-2, 1e-4])
def test_tol_holds_where_raw_columns_outnumber_the_rows(penalty):
    X, y = matrix(100, 600, correlation=0.9)
    X *= 1e4 ** np.random.default_rng(1).random(600)
    assert distance_from_the_ridge(X, y, fit_matrix(X, y, penalty=penalty, standardize=False)) < 1e-6
