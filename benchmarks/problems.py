"""The seeded problems that fits are timed on. They need only NumPy, SciPy and pyarrow."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import expit

from logitfit.data import Examples, Matrix
from logitfit.options import Hyperparameters, Spec


@dataclass(frozen=True)
class Problem:
    """A ridge with scikit-learn's C = 1 on raw columns, unless it has a lasso or wants standard errors."""

    y: Any
    numbers: Any = None
    """Column-major, so that each column is one run of memory, as in Arrow or pandas."""
    codes: list[Any] = field(default_factory=list)
    csr: Any = None
    lasso: float = 0.0
    with_errors: bool = False

    @property
    def ridge(self) -> float:
        return 0.0 if self.lasso or self.with_errors else 1 / len(self.y)

    @cached_property
    def spec(self) -> Spec:
        options = Hyperparameters(
            penalty=self.lasso or self.ridge, l1_ratio=float(self.lasso > 0), standardize=False
        )
        return Spec(hyperparameters=options)

    @cached_property
    def examples(self) -> Examples:
        if self.csr is not None:
            return Examples(Matrix(self.csr), self.y)
        columns = {f"x{index}": column for index, column in enumerate(self.numbers.T)}
        for index, codes in enumerate(self.codes):
            levels = [f"L{level:03}" for level in range(codes.max() + 1)]
            columns[f"c{index}"] = pa.DictionaryArray.from_arrays(codes, levels)
        return Examples(pa.table(columns), self.y)

    @cached_property
    def matrix(self) -> Any:
        if not self.codes:
            return self.numbers if self.csr is None else self.csr
        ones, rows = np.ones(len(self.y)), np.arange(len(self.y) + 1, dtype=np.int32)
        one_hot = [sparse.csr_array((ones, codes, rows)) for codes in self.codes]
        return sparse.hstack([sparse.csr_array(self.numbers), *one_hot], format="csr")

    def objective(self, alpha: float, beta: Any) -> float:
        beta = np.asarray(beta)
        margins = alpha + self.matrix @ beta
        loss = np.logaddexp(0, np.where(self.y, -margins, margins)).mean()
        return float(loss + self.ridge * beta @ beta / 2 + self.lasso * np.abs(beta).sum())

    def take(self, rows: Any) -> Problem:
        numbers = None if self.numbers is None else np.asfortranarray(self.numbers[rows])
        csr = None if self.csr is None else self.csr[rows]
        return replace(self, y=self.y[rows], numbers=numbers, codes=[c[rows] for c in self.codes], csr=csr)


def _labels(random: np.random.Generator, margins: Any) -> Any:
    return (random.random(len(margins)) < expit(margins)).astype(np.int8)


def dense(
    rows: int, width: int, correlation: float = 0.0, shift: float = 0.0, skew: float = 0.0, seed: int = 0
) -> Problem:
    """Neighbouring columns have this correlation. With `skew`, every other one is log-normal."""
    random = np.random.default_rng(seed)
    columns = random.standard_normal((width, rows))
    for index in range(1, width):
        columns[index] = correlation * columns[index - 1] + np.sqrt(1 - correlation**2) * columns[index]
    if skew:
        columns[::2] = np.exp(skew * columns[::2] - skew**2)
    beta = random.standard_normal(width) * 1.5 / np.sqrt(width)
    return Problem(_labels(random, beta @ columns + shift), columns.T)


def unscaled(rows: int, width: int) -> Problem:
    problem = dense(rows, width, 0.3, shift=-5.5)
    problem.numbers[:] = (problem.numbers + 2) * np.geomspace(0.01, 1e4, width)
    return problem


def categorical(rows: int, zipf: float = 0.0) -> Problem:
    """10 numbers and 10 categories of 100 levels, which are equally common unless `zipf` makes most rare."""
    random, shares = np.random.default_rng(0), np.arange(1.0, 101) ** -zipf
    numbers = random.standard_normal((10, rows))
    codes = [random.choice(100, rows, p=shares / shares.sum()).astype(np.int32) for _ in range(10)]
    for each in codes:
        each[:100] = np.arange(100)
    margins = random.normal(0, 0.3, 10) @ numbers + sum(random.normal(0, 0.3, 100)[each] for each in codes)
    return Problem(_labels(random, margins), numbers.T, codes)


def zipf_sparse(rows: int, width: int, draws: int = 50) -> Problem:
    random, shares = np.random.default_rng(0), 1 / np.arange(1.0, width + 1)
    indices = random.choice(width, rows * draws, p=shares / shares.sum()).astype(np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * draws
    counts = sparse.csr_array((np.ones(len(indices)), indices, starts), shape=(rows, width))
    counts.sum_duplicates()
    margins = counts @ random.normal(0, 0.2, width)
    return Problem(_labels(random, margins - margins.mean()), csr=counts)


def standard_problems(shrink: int = 1) -> dict[str, Callable[[], Problem]]:
    """`shrink` divides the rows of the large ones, for a quick look."""
    million = 1_000_000 // shrink
    return {
        "2,201 × 5": lambda: dense(2201, 5, 0.3),
        "100k × 50, correlated": lambda: dense(million // 10, 50, 0.9),
        "1M × 100, independent": lambda: dense(million, 100),
        "1M × 100, correlated": lambda: dense(million, 100, 0.9),
        "1M × 20, unscaled, rare positives": lambda: unscaled(million, 20),
        "50k × 1,000, correlated": lambda: dense(million // 20, 1000, 0.9),
        "1M × (10 numbers + 10 categories)": lambda: categorical(million),
        "200k × 100k sparse": lambda: zipf_sparse(million // 5, million // 10),
        "100k × 200, lasso": lambda: replace(dense(million // 10, 200, 0.5), lasso=0.002),
        "1M × 100 with standard errors": lambda: replace(dense(million, 100, 0.5), with_errors=True),
    }
