"""Each pass against the plain matrix, for a design with every kind of block."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from logitfit.engine import layout, runtime
from logitfit.engine.design import Design
from logitfit.engine.matrix import quadratic_forms, sums_by_group
from logitfit.engine.objective import Objective
from logitfit.errors import InputError, TooLargeError
from logitfit.families.binomial import BINOMIAL
from logitfit.solvers.gradient_descent import Batches, gradient_descent
from logitfit.solvers.penalty import Penalty
from logitfit.solvers.solution import Trace
from logitfit.terms.blocks import Blocks, Dense, Indexed, Sparse
from tests.fit.tables import fit_matrix, matrix


def mixed(rows, dense, device="cpu"):
    """An objective, and its standardised matrix. One column of each kind is replaced by a dense one."""
    random = np.random.default_rng(rows)
    codes, numbers = random.integers(41, size=rows), random.standard_normal((rows, dense)) + 3
    words, tags = (
        sparse.random_array((rows, width), density=0.1, rng=random, format="csr") for width in (30, 9)
    )
    X = np.column_stack([np.ones(rows), words.toarray(), np.eye(41)[codes, 1:], numbers, tags.toarray()])
    parts = [
        Sparse(1, words),
        Indexed(codes, np.append(0, np.arange(31, 71))),
        Dense(71, numbers),
        Sparse(71 + dense, tags),
    ]
    replaced = {column: random.standard_normal(rows) for column in (2, 40, 71)}
    X[:, list(replaced)] = np.transpose(list(replaced.values()))
    blocks = Blocks.of(rows, X.shape[1], parts).overriding(replaced)
    centre, factor = np.append(0, X[:, 1:].mean(axis=0)), np.append(1, random.uniform(0.5, 2, X.shape[1] - 1))
    design = Design.build(blocks, runtime.choose_devices(device, 0), lambda: None).scaled(centre, factor)
    y, weight, offset = random.random(rows) < 0.4, random.random(rows) / rows, random.standard_normal(rows)
    return Objective(design, y, weight, offset, BINOMIAL), (X - centre) * factor


def check_passes(rows, dense, device="cpu"):
    objective, X = mixed(rows, dense, device)
    theta = np.random.default_rng(0).standard_normal(X.shape[1]) / 10
    margins, y, weight = X @ theta + objective.offset, objective.y, objective.weight
    hessian = X.T * weight * expit(margins) * expit(-margins) @ X
    gradient, some = X.T @ (weight * (expit(margins) - y)), np.arange(0, len(theta), 3)
    loss = weight @ np.logaddexp(0, np.where(y, -margins, margins))
    groups = np.arange(rows) % 7
    start, penalty = theta.copy(), Penalty.none(np.ones(len(theta), bool))
    pairs = [
        *zip(objective.derivatives(theta), (loss, gradient, hessian), strict=True),
        (objective.derivatives(theta, some)[2], hessian[np.ix_(some, some)]),
        (objective.diagonal(theta), hessian.diagonal()),
        (objective.gram(), X.T * weight @ X),
        (objective.reduce(lambda part: part.column_sums(part.weight)), weight @ X),
        (objective.by_row(lambda part: part.margins(theta)), margins),
        (objective.by_row(lambda part: quadratic_forms(part, hessian)), (X @ hessian * X).sum(axis=1)),
        (
            np.vstack([*sums_by_group(objective.design, weight, groups)]),
            np.eye(min(7, rows))[groups].T * weight @ X,
        ),
        (
            gradient_descent(objective, penalty, start, Trace(1e-6, 1), 0.5, None).theta,
            theta - 0.5 * gradient,
        ),
    ]
    if device == "cpu":
        whole = gradient_descent(objective, penalty, start, Trace(1e-6, 1), 0.5, Batches(rows, 0, None))
        pairs.append((whole.theta, theta - 0.5 * gradient))
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11)
    return objective.design


@pytest.mark.parametrize(("rows", "dense"), [(3, 2), (512, 5), (1300, 70), (700, 150), (70_000, 9)])
def test_each_pass_is_that_of_the_plain_matrix(rows, dense):
    check_passes(rows, dense)


def test_a_large_table_stays_in_float32(monkeypatch):
    X, y = matrix()
    X = (X + 1000).astype(np.float32)
    expected = fit_matrix(X, y).beta
    monkeypatch.setattr(layout, "LARGE_CELLS", 0)
    assert fit_matrix(X, y).beta == pytest.approx(expected, abs=1e-12)
    design = Design.build(Blocks.of(300, 5, [Dense(1, X)]), runtime.choose_devices("cpu", 0), lambda: None)
    assert design.shards[0].dense.dtype == np.float32


def test_a_pass_is_stopped_from_the_thread_that_asked_for_it():
    (objective, _), threads, read = mixed(5000, 2), [], []

    def checkpoint():
        threads.append(threading.current_thread())
        if len(threads) > 1:
            raise KeyboardInterrupt

    objective = replace(objective, design=replace(objective.design, checkpoint=checkpoint))
    with pytest.raises(KeyboardInterrupt):
        objective.reduce(read.append, work=1e12)
    assert set(threads) == {threading.current_thread()} and len(read) < len(objective.parts(1e12))


def test_fits_side_by_side_agree():
    X, y = matrix(60_000, 22)
    with ThreadPoolExecutor(3) as pool:
        betas = list(pool.map(lambda _: fit_matrix(X, y).beta, range(6)))
    assert all(beta == pytest.approx(betas[0], abs=1e-12) for beta in betas)


def test_data_too_big_for_the_device_is_refused_with_the_sizes(monkeypatch):
    monkeypatch.setattr(runtime, "free_bytes", lambda device: 20_000)
    with pytest.raises(TooLargeError, match=r"needs 29 kB.*has 20 kB"):
        fit_matrix(*matrix())


def test_asking_for_a_gpu_fails_where_there_is_none(monkeypatch):
    monkeypatch.setattr(runtime, "cards", tuple)
    with pytest.raises(InputError, match="has none"):
        fit_matrix(*matrix(), device="gpu")
