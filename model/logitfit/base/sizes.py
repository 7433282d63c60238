"""The memory that the steps of any fit take. `benchmarks/memory.py` checks the figures."""

from logitfit.base.threads import CORES

COMPILING_BYTES = 150 * 2**20
TILE_ROWS, BLOCK_WIDTH = 512, 8
# From here float32 is stored as it is, which halves the memory and is worth programs of its own.
LARGE_CELLS = 10_000_000
# The ranking that metrics are read from.
METRICS_ROW_BYTES = 80


def in_blocks(width: int) -> int:
    """With the padding that fills the last block."""
    return -(-width // BLOCK_WIDTH) * BLOCK_WIDTH


def with_the_rest(size: float, rows: int) -> float:
    """For what a rare path holds to the end of the fit: with the compiling and the metrics still to come."""
    return size + min(size, COMPILING_BYTES) + rows * METRICS_ROW_BYTES


def hessian_bytes(terms: int) -> int:
    """Each thread sums its own, and the host factors a copy of the total."""
    return (2 * CORES + 2) * 8 * terms**2 + CORES * 3 * 8 * TILE_ROWS * terms
