import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from logitfit.errors import FitError
from logitfit.options import Start
from tests.fit.tables import FEATURES, fit_matrix, fit_table, frame, matrix, theta


def newton_step(X, y, model, ridge=0.0):
    """How far a model is from the optimum, in standardised units, worked out independently."""
    spread = np.append(1, X.std(axis=0))
    design = np.column_stack([np.ones(len(X)), X - X.mean(axis=0)]) / spread
    fitted, stiffness = expit(model.alpha + X @ model.beta), np.append(0, ridge / spread[1:] ** 2)
    gradient = design.T @ (fitted - y) / len(y) + stiffness * theta(model) * spread
    hessian = (design.T * (fitted * (1 - fitted))) @ design / len(y) + np.diag(stiffness)
    return np.abs(np.linalg.solve(hessian, gradient)).max()


@pytest.mark.parametrize(
    "options",
    [{}, {"solver": "newton"}, {"solver": "lbfgs"}, {"epochs": 3000, "learning_rate": 1.0}],
    ids=["auto", "newton", "lbfgs", "gd"],
)
@pytest.mark.parametrize("init", ["zeros", "random", "ols", Start(beta=[1, -1, 0, 2], alpha=3)])
def test_every_solver_reaches_the_maximum_likelihood_estimate(options, init):
    X, y = matrix()
    model = fit_matrix(X, y, init=init, **options)
    assert model.converged
    assert theta(model) == pytest.approx(sm.Logit(y, sm.add_constant(X)).fit(disp=0).params, abs=1e-6)


@pytest.mark.parametrize("solver", ["auto", "newton", "lbfgs"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_on_raw_columns_is_scikit_learns(solver, fit_intercept):
    X, y = matrix()
    X = X * [1, 10, 0.1, 3] + 2
    # Halving the weights is C = 0.5, whichever name a release of scikit-learn gives that option.
    peer = LogisticRegression(fit_intercept=fit_intercept, solver="newton-cholesky", tol=1e-12)
    peer.fit(X, y, sample_weight=np.full(len(y), 0.5))
    model = fit_matrix(
        X, y, penalty=1 / (0.5 * len(y)), standardize=False, solver=solver, fit_intercept=fit_intercept
    )
    assert theta(model) == pytest.approx(np.append(peer.intercept_, peer.coef_), abs=1e-5)


@pytest.mark.parametrize("kind", ["tame", "sorted", "skewed", "rare column", "rare label", "collinear"])
@pytest.mark.parametrize("ridge", [0, 1e-5])
def test_tall_data_is_fitted_to_the_tolerance_from_a_sample(kind, ridge):
    X, y = matrix(
        60_000,
        22,
        correlation=0.9999 if kind == "collinear" else 0.8,
        shift=-7 if kind == "rare label" else 0,
    )
    if kind == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    if kind == "skewed":
        X[:, :8] = np.exp(2.5 * X[:, :8])
    if kind == "rare column":
        X[:, 0] = np.arange(len(y)) < 12
    model = fit_matrix(X, y, penalty=ridge, standardize=False)
    assert newton_step(X, y, model, ridge) < 1e-6


def test_tall_data_whose_rows_drift_over_time():
    X, y = matrix(80_000, 22)
    X = X[:, :1] * 0.1 + np.cumsum(X, axis=0) / 100
    assert newton_step(X, y, fit_matrix(X, y, penalty=1e-5, standardize=False), 1e-5) < 1e-6


@pytest.mark.parametrize("correlation", [0.3, 0.999999])
def test_many_columns_are_fitted_from_a_float32_hessian_where_that_will_do(correlation):
    X, y = matrix(3000, 140, correlation=correlation)
    assert newton_step(X, y, fit_matrix(X, y, penalty=1e-4, standardize=False), 1e-4) < 1e-6


def test_more_columns_than_a_hessian_holds():
    random = np.random.default_rng(0)
    X = sparse.random_array((2000, 3500), density=0.004, rng=random, format="csr")
    y = (random.random(2000) < expit(X @ random.standard_normal(3500))).astype(int)
    peer = LogisticRegression(solver="newton-cg", tol=1e-12).fit(X, y)
    model = fit_matrix(X, y, penalty=1 / len(y), standardize=False)
    assert np.abs((model.beta - peer.coef_[0]) * X.toarray().std(axis=0)).max() < 1e-6


def test_float32_input_is_summed_in_float64():
    X, y = matrix()
    X = (X + 1000).astype(np.float32)
    assert fit_matrix(X, y).beta == pytest.approx(fit_matrix(X.astype(float), y).beta, abs=1e-8)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_gradient_descent_takes_the_textbook_steps(standardize, fit_intercept):
    X, y = matrix()
    X = X * 2 + 1
    centre, spread = X.mean(axis=0) * (standardize and fit_intercept), X.std(axis=0) if standardize else 1
    scaled, alpha, beta = (X - centre) / spread, 0.0, np.zeros(4)
    for _ in range(7):
        residuals = expit(alpha + scaled @ beta) - y
        alpha -= 0.1 * residuals.mean() * fit_intercept
        beta -= 0.1 * (scaled.T @ residuals / len(y) + 0.02 * beta)
    model = fit_matrix(X, y, epochs=7, penalty=0.02, standardize=standardize, fit_intercept=fit_intercept)
    assert theta(model) == pytest.approx(
        np.append(alpha - centre @ (beta / spread), beta / spread), abs=1e-12
    )
    assert (model.iterations, model.converged) == (7, False)
    assert "not converged" in model.warnings[-1]
    assert [step.iteration for step in model.history] == list(range(8))
    assert model.history[0].loss == pytest.approx(np.log(2))


@pytest.mark.parametrize("batch_size", [7, 64])
def test_an_epoch_of_mini_batches_uses_each_row_once(batch_size):
    # At a tiny rate the steps add up as if all were taken from the start.
    data, rate = frame(448), 1e-9
    batches = fit_table(data, features=FEATURES, epochs=1, learning_rate=rate, batch_size=batch_size)
    whole = fit_table(data, features=FEATURES, epochs=1, learning_rate=rate * 448 / batch_size)
    assert theta(batches) == pytest.approx(theta(whole), rel=1e-5)


def test_mini_batches_are_shuffled_by_the_seed():
    X, y = matrix(1000)
    X, y = X[np.argsort(y)], np.sort(y)
    first, again, other = (
        fit_matrix(X, y, epochs=40, batch_size=30, learning_rate=0.05, seed=seed) for seed in (1, 1, 2)
    )
    assert first.beta == again.beta != other.beta
    assert theta(first) == pytest.approx(theta(fit_matrix(X, y)), abs=0.1)


def test_diverging_steps_fail_with_the_remedy():
    X, y = matrix()
    with pytest.raises(FitError, match=r"diverged.*lower learning_rate"):
        fit_matrix(X * 1000, y, learning_rate=1.0, standardize=False)


@pytest.mark.parametrize(
    "options",
    [{"solver": "newton"}, {"solver": "lbfgs"}, {"penalty": 0.01, "l1_ratio": 1}, {"estimator": "firth"}],
)
def test_an_unfinished_fit_fails(options):
    with pytest.raises(FitError, match="max_iter"):
        fit_matrix(*matrix(), max_iter=1, **options)


def test_the_loss_is_exact_at_any_margin():
    model = fit_matrix(
        [[-1], [1], [-1], [1]], [1, 0, 0, 1], epochs=1, standardize=False, init=Start(beta=[1e6])
    )
    assert model.history[0].loss == 5e5


def test_a_long_history_is_thinned_and_keeps_its_ends():
    history = fit_matrix(*matrix(), epochs=5001).history
    assert 50 < len(history) <= 260
    assert (history[0].iteration, history[-1].iteration) == (0, 5001)


def test_progress_rises_and_a_listener_can_stop_the_fit():
    seen = []

    def listener(progress):
        seen.append(progress)
        if progress.iteration > 1000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_matrix(*matrix(), epochs=10**9, progress=listener)
    fractions = [progress.fraction for progress in seen]
    assert fractions == sorted(fractions) and 0 < fractions[-1] < 1e-4


@pytest.mark.parametrize("solver", ["auto", "newton"])
def test_a_step_that_overshoots_on_a_rare_term_is_taken_back(solver):
    X, y = matrix(columns=1, shift=-2)
    weight, flag = np.where(y, 1.0, 1e4), np.arange(300) < 2
    X[:2], y[:2], weight[:2] = 0, [0, 1], 0.01
    model = fit_matrix(np.column_stack([X, flag]), y, weight, solver=solver, weight_type="frequency")
    assert model.alpha + model.beta[1] == pytest.approx(0, abs=1e-4)
    assert model.covariance.std_errors[2] == pytest.approx(np.sqrt(200), rel=1e-3)
