"""Compiles the programs of common shapes ahead of the first job that needs them."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from logitfit.data import Examples
from logitfit.options import Spec
from logitfit.training import train

_WIDTHS = range(8, 65, 8)


def warm_ups() -> Iterator[Callable[[], None]]:
    """The commonest first. A program depends on the width, and on whether the rows are few or many."""
    yield partial(_fit, 500, 5, 0)
    yield partial(_fit, 500, 5, 3)
    for width in _WIDTHS:
        # Newton's method on one device; L-BFGS on one device; and the same on all of them.
        for cells in (4_000, 240_000, 280_000, 1_200_000):
            yield partial(_fit, cells // (width + 1), width, 0)
    for width in _WIDTHS[:2]:
        for rows in (500, 10_000, 200_000):
            yield partial(_fit, rows, width, 4)


def _fit(rows: int, numbers: int, categories: int) -> None:
    random = np.random.default_rng(0)
    rows = max(rows, 10 * numbers)
    columns = {f"n{index}": random.standard_normal(rows) for index in range(numbers)}
    levels = {
        f"c{index}": pa.array(list("abc")).take(random.integers(3, size=rows)) for index in range(categories)
    }
    train(Examples(pa.table(columns | levels), random.random(rows) < 0.5), Spec())
