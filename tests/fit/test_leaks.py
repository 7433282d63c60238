import numpy as np
import pytest
from scipy import sparse

from tests.fit.tables import fit_matrix, fit_table

ROWS = 2000


def warning_about(model, words):
    return " ".join(warning for warning in model.warnings if words in warning)


def labels(rate):
    return np.random.default_rng(0).random(ROWS) < rate


@pytest.mark.parametrize("rate", [0.5, 0.03])
def test_a_column_that_is_nearly_always_right_is_named(rate):
    y, random = labels(rate), np.random.default_rng(1)
    said = y ^ (np.arange(ROWS) % 200 == 7)
    leaks = {
        "flag": said * 1,
        "amount": np.where(said, -random.lognormal(size=ROWS), 0),
        "closed": np.where(said, random.normal(size=ROWS), np.nan),
        "middle": np.where(said, 2, random.choice([1, 3], ROWS)),
        "most": y * (np.arange(ROWS) % 200 > (1 if rate > 0.1 else 30)) * 1,
        "status": np.where(said, random.choice(["late", "lost"], ROWS), random.choice(["paid", "new"], ROWS)),
    }
    honest = {"score": random.normal(size=ROWS) + 2 * y, "pair": (np.arange(ROWS) // 2).astype(str)}
    model = fit_table({**leaks, **honest, "y": y}, categorical=["pair"], penalty=0.1)
    assert "by 'flag', 'amount', 'closed', 'middle', 'most', 'status' alone" in warning_about(
        model, "predicted"
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_leak_is_found_in_a_matrix(form):
    y = labels(0.3)
    X = np.column_stack([np.arange(ROWS) % 3, y ^ (np.arange(ROWS) % 200 == 7)]) * 1.0
    assert "by 'x1' alone" in warning_about(fit_matrix(form(X), y), "predicted")


def test_a_leak_is_found_in_counts():
    counts = {"flag": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [995, 5, 5, 995]}
    assert "'flag'" in warning_about(fit_table(counts, weight="n"), "predicted")


def test_a_rare_label_does_not_make_every_column_a_leak():
    random = np.random.default_rng(1)
    data = {"x": random.normal(size=ROWS), "c": random.choice(list("abc"), ROWS), "y": labels(0.004)}
    assert not warning_about(fit_table(data), "predicted")


def test_identifiers_and_timestamps_are_named_whatever_they_are_called():
    random = np.random.default_rng(1)
    data = {
        "ref": random.choice(10**7, ROWS, replace=False),
        "time": 1_700_000_000 + random.integers(5000, size=ROWS),
        "seen": 1_700_000_000_000 + random.integers(10**10, size=ROWS),
        "order_time": 20240131000000 + random.choice(235_959, ROWS, replace=False) ** 2 // 1000,
        "case": np.append(
            random.choice(9000, ROWS - 1, replace=False) + 10**6 * random.integers(2, size=ROWS - 1), 5
        ),
        "income": random.normal(50_000, 9000, ROWS).round(),
        "day": random.permutation(ROWS),
    }
    model = fit_table({**data, "y": labels(0.5)})
    assert "in 'ref', 'time', 'seen', 'order_time', 'case', as" in warning_about(model, "identifier")
    assert model.encoding.names == list(data)


@pytest.mark.parametrize("rows", [100, 400])
def test_salaries_that_happen_to_differ_are_no_identifier(rows):
    salaries = np.unique(np.random.default_rng(0).lognormal(11, 0.5, rows).round())
    data = {"salary": np.random.default_rng(1).permutation(salaries), "y": np.arange(len(salaries)) % 2}
    assert not warning_about(fit_table(data), "identifier")
