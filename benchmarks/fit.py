"""The library's fit, beside the fastest peer at the same objective."""

import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import geometric_mean

import numpy as np
from glum import GeneralizedLinearRegressorCV
from sklearn.linear_model import LogisticRegressionCV

from benchmarks.ours import bare_fit
from benchmarks.peers import fastest_peer
from benchmarks.problems import Problem, categorical, dense, standard_problems
from benchmarks.timing import best_time, milliseconds, print_table
from logitfit.engine import programs
from logitfit.fit.feasibility import penalty_folds
from logitfit.options import Hyperparameters, Spec


def against_peers(shrink: int) -> Iterator[list[str]]:
    ratios = []
    for name, make in standard_problems(shrink).items():
        problem = make()
        problem.examples  # noqa: B018 (the columns are in memory before the clock starts)
        programs.forget()
        began = time.perf_counter()
        equation = bare_fit(problem).equation
        cold, warm = time.perf_counter() - began, best_time(partial(bare_fit, problem))
        peer = fastest_peer(problem, problem.objective(equation.alpha, equation.beta))
        ratios.append(peer.warm / warm)
        times = map(milliseconds, (warm, peer.warm))
        yield [name, *times, peer.name, f"**{ratios[-1]:.1f}×**", milliseconds(cold), milliseconds(peer.cold)]
    yield ["Geometric mean", "", "", "", f"**{geometric_mean(ratios):.1f}×**", "", ""]


def _with_an_empty_level(problem: Problem) -> Problem:
    codes = problem.codes[0].copy()
    codes[np.flatnonzero(problem.y == 0)[-5:]] = codes.max() + 1
    return replace(problem, codes=[codes, *problem.codes[1:]])


def awkward_data(shrink: int) -> Iterator[list[str]]:
    rows = 1_000_000 // shrink
    numbers, levels = dense(rows, 50, 0.9), categorical(rows)
    unpenalized = replace(levels, with_errors=True)
    for name, tame, make in [
        ("Rows sorted by label", numbers, lambda: numbers.take(np.argsort(numbers.y))),
        ("Half the columns log-normal", numbers, lambda: dense(rows, 50, 0.9, skew=1.5)),
        ("Most levels rare", levels, lambda: categorical(rows, zipf=2)),
        ("A level with no positives, no penalty", unpenalized, lambda: _with_an_empty_level(unpenalized)),
    ]:
        times = []
        for problem in (make(), tame):
            bare_fit(problem)
            times.append(best_time(partial(bare_fit, problem)))
        yield [name, *map(milliseconds, times), f"{times[0] / times[1]:.2f}"]


def lasso_path(shrink: int) -> Iterator[list[str]]:
    """The peers get our folds, and only the penalties that we walked before stopping."""
    problem = dense(50_000 // shrink, 100, 0.5)
    spec = Spec(hyperparameters=Hyperparameters(penalty="cv", l1_ratio=1, standardize=False))
    fitted = bare_fit(problem, spec)
    penalties, folds = (
        np.array(fitted.estimate.path.penalties),
        [(fit.rows, held_out.rows) for fit, held_out in penalty_folds(fitted.setup.training, spec)],
    )
    ours = best_time(partial(bare_fit, problem, spec))
    inverse = 1 / (penalties * len(folds[0][0]))
    shared = {"Cs": inverse, "cv": folds, "l1_ratios": [1.0], "scoring": "neg_log_loss", "tol": 1e-3}
    for name, peer, X in [
        (
            "glum",
            GeneralizedLinearRegressorCV(family="binomial", l1_ratio=1, alphas=penalties, cv=folds),
            problem.numbers,
        ),
        (
            "scikit-learn saga",
            LogisticRegressionCV(solver="saga", n_jobs=-1, **shared),
            np.ascontiguousarray(problem.numbers),
        ),
    ]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            theirs = best_time(partial(peer.fit, X, problem.y))
        yield [
            f"{name}, {len(penalties)} penalties",
            milliseconds(ours),
            milliseconds(theirs),
            f"**{theirs / ours:.1f}×**",
        ]


_MEMORY_PROBE = """
import sys
from pathlib import Path
from benchmarks.problems import dense
from logitfit.training import train

def megabytes(field):
    return int(Path("/proc/self/status").read_text().split(field + ":")[1].split()[0]) / 1e3

train(dense(20_000, 100).examples)
examples = dense(int(sys.argv[1]), 100, 0.5).examples
Path("/proc/self/clear_refs").write_text("5")
before = megabytes("VmRSS")
train(examples)
print(megabytes("VmHWM") - before)
"""


def peak_memory(shrink: int) -> Iterator[list[str]]:
    for rows in (250_000 // shrink, 2_000_000 // shrink):
        peak, design = (
            float(subprocess.check_output([sys.executable, "-c", _MEMORY_PROBE, str(rows)])),
            rows * 8e-4,
        )
        yield [f"{rows:,} × 100", f"{design:,.0f} MB", f"{peak:,.0f} MB", f"{peak / design:.2f}"]


def main() -> None:
    shrink = 10 if "--quick" in sys.argv else 1
    header = ["Problem", "Ours, warm", "Peer, warm", "Fastest peer", "Speed-up", "Ours, cold", "Peer, cold"]
    print_table(header, against_peers(shrink))
    print_table(["Awkward data", "Time", "Tame twin", "Ratio"], awkward_data(shrink))
    print_table(["Lasso path, 5 folds, against", "Ours", "Peer", "Speed-up"], lasso_path(shrink))
    print_table(
        ["Training with standard errors", "Float64 design", "Peak memory added", "Ratio"], peak_memory(shrink)
    )


if __name__ == "__main__":
    main()
