import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from logitfit.options import Costs, Validation
from tests.fit.tables import FEATURES, fit_matrix, fit_table, frame, log_odds, matrix, theta

OPTIONS = st.sampled_from(
    [
        {},
        {"covariance": "robust"},
        {"estimator": "firth"},
        {"estimator": "ols"},
        {"penalty": 0.02},
        {"penalty": 0.02, "l1_ratio": 0.5},
        {"class_weight": "balanced"},
        {"epochs": 20},
    ]
)
each_fit = given(seed=st.integers(0, 10**6), options=OPTIONS)


def with_gaps(seed):
    data = frame(150, seed)
    data.loc[::9, "age"], data.loc[::13, "plan"] = np.nan, None
    return data


def assert_same(one, other):
    assert one.encoding.names == other.encoding.names
    assert theta(one) == pytest.approx(theta(other), abs=2e-6)
    assert one.metrics.train.log_loss == pytest.approx(other.metrics.train.log_loss, rel=1e-5)
    if one.covariance or other.covariance:
        errors = [np.array(model.covariance.std_errors, dtype=float) for model in (one, other)]
        assert errors[0] == pytest.approx(errors[1], rel=1e-5, nan_ok=True)
        assert one.statistics.bic == pytest.approx(other.statistics.bic)


def weighted_and_repeated(seed, options):
    data, roles = with_gaps(seed), {"features": FEATURES, "offset": "shift", **options}
    repeated = data.loc[data.index.repeat(data.w.astype(int))]
    return fit_table(data, weight="w", weight_type="frequency", **roles), fit_table(repeated, **roles)


@settings(max_examples=25)
@each_fit
def test_frequency_weights_equal_repeated_rows(seed, options):
    assert_same(*weighted_and_repeated(seed, options))


@pytest.mark.parametrize(
    "options",
    [
        {"validation": Validation(folds=4), "threshold": "f1"},
        {"validation": Validation(fraction=0.3), "threshold": "youden", "seed": 5},
        {"validation": Validation(folds=3, group="shop"), "class_weight": "balanced"},
        {"validation": Validation(fraction=0.3, group="shop"), "estimator": "ols"},
        {"validation": Validation(folds=3, order_by="shop"), "estimator": "firth"},
        {"validation": Validation(fraction=0.3, order_by="shop"), "penalty": "cv"},
        {"validation": Validation(folds=3), "penalty": "cv", "l1_ratio": 1},
        {"penalty": "cv", "l1_ratio": 0.5, "standardize": False, "unpenalized": ["plan"]},
        {"penalty": "cv", "class_weight": {"1": 3}, "fit_intercept": False},
        {"threshold": Costs(false_positive_cost=1, false_negative_cost=3), "bounds": {"age": (None, 0.01)}},
        {"epochs": 3, "batch_size": 32, "init": "random"},
        {"epochs": 3, "batch_size": 200, "validation": Validation(folds=2), "init": "ols"},
        {"cluster": "shop", "missing": "drop", "solver": "lbfgs"},
    ],
    ids=lambda options: "-".join(options),
)
def test_counts_equal_repeated_rows_in_folds_paths_thresholds_and_batches(options):
    counted, repeated = weighted_and_repeated(1, options)
    assert_same(counted, repeated)
    assert counted.threshold == pytest.approx(repeated.threshold, abs=1e-5)
    if repeated.path:
        assert counted.path.penalties == pytest.approx(repeated.path.penalties, rel=1e-3)
        assert counted.path.log_loss == pytest.approx(repeated.path.log_loss, abs=1e-4)
    if want := repeated.metrics.validation:
        got = counted.metrics.validation
        assert [got.log_loss, got.auc] == pytest.approx([want.log_loss, want.auc], abs=1e-5)
        assert got.confusion == want.confusion


@settings(max_examples=15)
@each_fit
def test_zero_weights_equal_dropped_rows(seed, options):
    data = with_gaps(seed)
    data["w"] = (data.w > 1) * 1.0
    data.loc[data.w == 0, "region"] = "only where the weight is 0"
    weighted = fit_table(data, features=FEATURES, weight="w", **options)
    assert_same(weighted, fit_table(data[data.w > 0], features=FEATURES, **options))


@settings(max_examples=25)
@each_fit
def test_row_order_column_order_and_units_change_no_prediction(seed, options):
    data = with_gaps(seed)
    other = data.assign(age=data.age * 1e-9, spend=data.spend * 1e7 + 1.7e12)[["y", *FEATURES[::-1]]]
    shuffled = fit_table(other.sample(frac=1, random_state=seed), **options)
    want = log_odds(fit_table(data, features=FEATURES, **options), data)
    assert log_odds(shuffled, other) == pytest.approx(want, abs=1e-5)


@settings(max_examples=20)
@each_fit
def test_sparse_equals_dense(seed, options):
    X, y = matrix(700, 6, seed)
    X[X < 0.5] = 0
    X[:, 2], X[:, 4] = X[:, 2] + 1e3, 0
    assert_same(fit_matrix(sparse.csr_array(X), y, **options), fit_matrix(X, y, **options))


@pytest.mark.parametrize("unit", [1e-250, 1e-30, 1e30, 1e250])
def test_any_unit_that_floats_can_hold(unit):
    X, y = matrix()
    assert np.array(fit_matrix(X * unit, y).beta) * unit == pytest.approx(fit_matrix(X, y).beta)
