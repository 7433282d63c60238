"""scikit-learn and glum, each at the loosest tolerance that reaches the optimal objective."""

import signal
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from benchmarks.problems import Problem
from benchmarks.timing import best_time

GAP = 1e-8
_TOLERANCES = 10.0 ** -np.arange(2, 13)
_MOST_SECONDS = 60
# A peer is given up once a run takes this many times the best peer's.
_PATIENCE = 1.5

Fitter = Callable[[float], tuple[float, Any]]


@dataclass(frozen=True)
class PeerTime:
    name: str
    warm: float
    cold: float
    """Its first run at that tolerance."""


def _scikit_learn(problem: Problem, X: Any, solver: str, tol: float) -> tuple[float, Any]:
    strength = problem.lasso or problem.ridge
    model = LogisticRegression(
        alpha=strength * len(problem.y),
        l1_ratio=float(problem.lasso > 0),
        solver=solver,
        tol=tol,
        max_iter=30 if solver == "saga" else 10_000,
        # liblinear penalises the intercept, less so the larger this is.
        intercept_scaling=1000,
    ).fit(X, problem.y)
    if problem.with_errors:
        fitted, design = model.predict_proba(X)[:, 1], np.column_stack([np.ones(len(X)), X])
        design *= np.sqrt(fitted * (1 - fitted))[:, None]
        np.linalg.inv(design.T @ design)
    return model.intercept_[0], model.coef_[0]


def _glum(problem: Problem, X: Any, solver: str, tol: float) -> tuple[float, Any]:
    model = GeneralizedLinearRegressor(
        family="binomial",
        alpha=problem.lasso or problem.ridge,
        l1_ratio=float(problem.lasso > 0),
        solver=solver,
        gradient_tol=tol,
        max_iter=10_000,
        robust=False,
    ).fit(X, problem.y, store_covariance_matrix=problem.with_errors)
    return model.intercept_, model.coef_


def fitters(problem: Problem) -> dict[str, Fitter]:
    """Each peer gets the data ready in the layout that it likes best."""
    matrix = problem.matrix
    by_row = matrix if sparse.issparse(matrix) else np.ascontiguousarray(matrix)
    for_glum = matrix.tocsc() if sparse.issparse(matrix) else matrix
    if problem.codes:
        categories = {f"c{index}": pd.Categorical(codes) for index, codes in enumerate(problem.codes)}
        for_glum = pd.DataFrame(problem.numbers).add_prefix("x").assign(**categories)
    has_hessian = matrix.shape[1] < 5000
    solvers = (
        ["liblinear", "saga"]
        if problem.lasso
        else ["newton-cg", "lbfgs", "newton-cholesky"][: 2 + has_hessian]
    )
    theirs = {f"scikit-learn {name}": partial(_scikit_learn, problem, by_row, name) for name in solvers}
    return {"glum": partial(_glum, problem, for_glum, "auto"), **theirs} if has_hessian else theirs


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise TimeoutError

    previous = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def fastest_peer(problem: Problem, optimum: float) -> PeerTime:
    best = PeerTime("none", _MOST_SECONDS, _MOST_SECONDS)
    for name, fitter in fitters(problem).items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for tol in _TOLERANCES:
                began = time.perf_counter()
                try:
                    # The second of grace is for a first call's imports and fresh memory.
                    with _time_limit(_PATIENCE * best.warm + 1):
                        coefficients = fitter(tol)
                except TimeoutError:
                    break
                cold = time.perf_counter() - began
                if problem.objective(*coefficients) <= optimum + GAP:
                    warm = min(cold, best_time(partial(fitter, tol), budget=max(2, 1.2 * cold)))
                    best = min(best, PeerTime(name, warm, cold), key=lambda peer: peer.warm)
                    break
    return best
