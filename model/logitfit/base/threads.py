"""Spreads memory-bound NumPy work over the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitfit.base.machine import cores

# Memory bandwidth runs out before cores do.
CORES = min(8, cores())
_CELLS_WORTH_THREADS = 2_000_000


def map_large[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], cells: int
) -> list[Result]:
    """`work` on each item, in threads if the `cells` that they cover in all repay starting them."""
    if cells < _CELLS_WORTH_THREADS or len(items) < 2:
        return [work(item) for item in items]
    share = -(-len(items) // CORES)
    batches = [items[start : start + share] for start in range(0, len(items), share)]
    with ThreadPoolExecutor(CORES) as pool:
        return [
            result for batch in pool.map(lambda batch: list(map(work, batch)), batches) for result in batch
        ]


def dot(left: NDArray[Any], right: NDArray[Any]) -> float:
    """BLAS would wake its threads for this, which then spin on the cores that other work needs."""
    return float(np.einsum("i,i->", left, right))
