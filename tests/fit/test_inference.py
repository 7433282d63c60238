import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from scipy.special import expit

from logitfit.coefficients import coefficient_table
from tests.fit.tables import FEATURES, dummies, fit_matrix, fit_table, frame, theta

DATA = frame()
X, Y = dummies(DATA), DATA.y.to_numpy()


def glm(design=X, **options):
    return sm.GLM(Y, design, sm.families.Binomial(), **options)


def test_the_table_and_statistics_match_statsmodels_with_weights_and_an_offset():
    model = fit_table(DATA, features=FEATURES, weight="w", offset="shift")
    peer = glm(freq_weights=DATA.w.to_numpy(), offset=DATA["shift"].to_numpy()).fit(tol=1e-13)
    table, found = coefficient_table(model), model.statistics
    got = [
        [row.estimate, row.std_error, row.z, row.p_value, row.ci_low, row.ci_high, row.odds_ratio]
        for row in table
    ]
    want = np.column_stack(
        [peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int(), np.exp(peer.params)]
    )
    assert np.array(got) == pytest.approx(want, rel=1e-5)
    null = glm(X[:, :1], freq_weights=DATA.w.to_numpy(), offset=DATA["shift"].to_numpy()).fit().deviance
    bic = peer.deviance + 8 * np.log(DATA.w.sum())
    assert [found.deviance, found.null_deviance, found.aic, found.bic] == pytest.approx(
        [peer.deviance, null, peer.aic, bic]
    )
    assert found.mcfadden_r2 == pytest.approx(1 - peer.deviance / null)
    assert (found.likelihood_ratio.statistic, found.likelihood_ratio.df) == (
        pytest.approx(null - peer.deviance),
        7,
    )
    joint = peer.wald_test(np.eye(8)[5:], scalar=True)
    region = found.wald["region"]
    assert [region.statistic, region.p_value, region.df] == pytest.approx(
        [joint.statistic, joint.pvalue, 3], rel=1e-5
    )
    slopes = peer.cov_params()[1:, 1:]
    assert list(found.vif.values()) == pytest.approx(
        np.diag(slopes) * np.diag(np.linalg.inv(slopes)), rel=1e-5
    )


def sandwich(model, weight, groups):
    fitted = expit(X @ theta(model))
    bread = np.linalg.inv((X.T * (weight * fitted * (1 - fitted))) @ X)
    scores = np.zeros((groups.max() + 1, X.shape[1]))
    np.add.at(scores, groups, X * (weight * (Y - fitted))[:, None])
    return np.sqrt(np.diag(bread @ scores.T @ scores @ bread))


def test_robust_errors_match_statsmodels():
    model = fit_table(DATA, features=FEATURES, covariance="robust")
    assert model.covariance.std_errors == pytest.approx(glm().fit(cov_type="HC0", tol=1e-13).bse, rel=1e-5)


def test_clustered_errors_are_hc0_times_g_over_g_less_one():
    model = fit_table(DATA, features=FEATURES, cluster="shop", weight="w")
    want = sandwich(model, DATA.w.to_numpy(), DATA.shop.to_numpy()) * np.sqrt(25 / 24)
    assert model.covariance.std_errors == pytest.approx(want, rel=1e-5)


def test_sampling_weights_give_robust_errors_whatever_their_scale():
    model = fit_table(DATA.assign(w=DATA.w * 1000), features=FEATURES, weight="w", weight_type="sampling")
    assert model.covariance.std_errors == pytest.approx(
        sandwich(model, DATA.w.to_numpy(), np.arange(400)), rel=1e-5
    )
    assert (model.statistics.likelihood_ratio, model.hyperparameters.covariance) == (None, "robust")


@pytest.mark.parametrize("class_weight", ["balanced", {"1": 3.0}])
def test_class_weights_act_on_the_fit_and_not_on_the_metrics(class_weight):
    model = fit_table(DATA, features=FEATURES, class_weight=class_weight)
    weight = np.where(Y, (1 - Y.mean()) / Y.mean() if class_weight == "balanced" else 3, 1)
    assert theta(model) == pytest.approx(glm(freq_weights=weight).fit().params, abs=1e-7)
    assert model.covariance.std_errors == pytest.approx(sandwich(model, weight, np.arange(400)), rel=1e-5)
    assert model.metrics.train.base_rate == pytest.approx(Y.mean())
    assert any("calibrated" in warning for warning in model.warnings)


def test_the_linear_model_has_white_errors_and_no_odds_ratios():
    model = fit_table(DATA, features=FEATURES, estimator="ols", offset="shift")
    peer = sm.OLS(Y - DATA["shift"].to_numpy(), X).fit(cov_type="HC0")
    assert theta(model) == pytest.approx(peer.params, rel=1e-9)
    assert model.covariance.std_errors == pytest.approx(peer.bse, rel=1e-9)
    fitted = peer.fittedvalues + DATA["shift"]
    assert model.diagnostics.rows_outside_unit_interval == ((fitted < 0) | (fitted > 1)).sum() > 0
    assert {row.odds_ratio for row in coefficient_table(model)} == {None}


def test_firth_maximises_the_likelihood_times_jeffreys_prior():
    data = frame(60, seed=3)
    design, y, weight, offset = dummies(data), data.y.to_numpy(), data.w.to_numpy(), data["shift"].to_numpy()
    model = fit_table(data, features=FEATURES, estimator="firth", weight="w", offset="shift")
    scale = np.append(1, design[:, 1:].std(axis=0))

    def information(beta):
        fitted = expit(design @ beta + offset)
        return (design.T * (weight * fitted * (1 - fitted))) @ design

    def loss(scaled):
        margins = design @ (scaled / scale) + offset
        return (
            weight @ (np.logaddexp(0, margins) - y * margins)
            - np.linalg.slogdet(information(scaled / scale))[1] / 2
        )

    assert theta(model) * scale == pytest.approx(
        minimize(loss, np.zeros(8), jac="3-point", tol=1e-9).x, abs=1e-5
    )
    assert model.covariance.std_errors == pytest.approx(
        np.sqrt(np.diag(np.linalg.inv(information(theta(model)))))
    )


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_stored_covariance_gives_each_rows_variance(fit_intercept):
    model = fit_table(DATA, features=["age", "spend"], fit_intercept=fit_intercept)
    values = DATA[["age", "spend"]].to_numpy()
    design = sm.add_constant(values) if fit_intercept else values
    covariance = np.zeros((3, 3))
    covariance[np.tril_indices(3)] = model.covariance.centred
    covariance += np.tril(covariance, -1).T
    centred = sm.add_constant(values - model.encoding.means)
    want = ((design @ glm(design).fit(tol=1e-13).cov_params()) * design).sum(axis=1)
    assert ((centred @ covariance) * centred).sum(axis=1) == pytest.approx(want, rel=1e-5)


def test_no_covariance_on_request_or_under_a_penalty():
    assert fit_table(DATA, features=FEATURES, covariance="none").covariance is None
    assert fit_table(DATA, features=FEATURES, penalty=0.1).covariance is None


def firth_score(design, y, weight, model):
    """The adjusted score, in standard errors."""
    fitted = expit(design @ theta(model))
    left, upper = np.linalg.qr(design * np.sqrt(weight * fitted * (1 - fitted))[:, None])
    return np.linalg.solve(
        upper.T, design.T @ (weight * (y - fitted) + (left**2).sum(axis=1) * (0.5 - fitted))
    )


@pytest.mark.parametrize("seed", range(8))
def test_firth_solves_its_score_equations_under_very_uneven_weights(seed):
    data = frame(30, seed)
    data["w"] = np.random.default_rng(seed).choice([0.01, 1, 1e4], 30)
    model = fit_table(data, features=FEATURES, estimator="firth", weight_type="frequency", weight="w")
    assert firth_score(dummies(data), data.y.to_numpy(), data.w.to_numpy(), model) == pytest.approx(
        0, abs=1e-4
    )


def test_a_category_with_as_many_terms_as_clusters_has_no_joint_test():
    model = fit_table(DATA.assign(shop=DATA.shop % 3), features=FEATURES, cluster="shop")
    assert list(model.statistics.wald) == ["plan"]


def test_firth_converges_on_many_completely_separated_rows():
    values = np.random.default_rng(0).standard_normal((20_000, 7))
    y = values @ np.arange(1, 8) > 0
    model = fit_matrix(values, y, estimator="firth")
    assert firth_score(sm.add_constant(values), y, 1, model) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("kind", ["a year and its square", "near twins"])
def test_least_squares_reaches_coefficients_far_from_zero(kind):
    random = np.random.default_rng(0)
    year, (x, z) = random.integers(1990, 2021, 2000), random.standard_normal((2, 2000))
    X = np.column_stack([x, x + 1e-3 * z] if kind == "near twins" else [year, year**2.0])
    y = (z > 0 if kind == "near twins" else np.abs(year - 2005) > 8).astype(int)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]
    assert fit_matrix(X, y, estimator="ols").beta == pytest.approx(expected, rel=1e-6)
