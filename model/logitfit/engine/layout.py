"""The shapes that a design takes on the devices.

Rows are cut into tiles that fit a core's cache, and a tile's dense columns into blocks. A pass loops over as
many of each as are in use, so on a CPU every array has one of a few capacities, however large the table.
Spare capacity in an input is never touched, and takes no memory. An output is zeroed, so its size is graded.

A GPU waits for the host at each turn of such a loop. So there tiles are large, with one block, and programs
are compiled for the table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.base.sizes import BLOCK_WIDTH, LARGE_CELLS, TILE_ROWS
from logitfit.base.threads import CORES
from logitfit.engine import runtime
from logitfit.errors import TooLargeError
from logitfit.terms.blocks import Blocks

SLOT_CAPACITIES = (256, 4096, 1 << 15, 1 << 17, (1 << 20) + 4096)
GRAM_SIDES = (*range(8, 64, 8), *range(64, 128, 16), 128, 256, 512, 1024, 2048, MAX_HESSIAN_TERMS + 72)
SMALL_SIDES = (8, 16, 32, 64)
_PART_TILES = 128
_CAPACITY_CELLS = 1 << 27
_MOST_PADDING_CELLS = 1 << 22
_GPU_TILE_CELLS = 1 << 25
_GPU_SPEEDUP = 100
_CELLS_WORTH_THREADS = 1 << 18


def power_of_two(count: float) -> int:
    return 1 << (max(1, int(np.ceil(count))) - 1).bit_length()


def round_up(count: int, least: int = 8) -> int:
    """The next of a few sizes, wasting at most an eighth, so that similar data shares compiled programs."""
    step = max(least, 1 << max(0, count.bit_length() - 4))
    return max(1, -(-count // step)) * step


def graded(count: float, sizes: Sequence[int]) -> int:
    return next((size for size in sizes if size >= count), 0) or power_of_two(count)


@dataclass(frozen=True)
class Layout:
    devices: tuple[Any, ...]
    on_cpu: bool
    tile_rows: int
    block_width: int
    part_tiles: int
    """The most tiles that one call of a program reads."""
    keeps_float32: bool
    speed: int
    """Beside one core's."""

    @property
    def threads(self) -> int:
        return CORES if self.on_cpu else len(self.devices)

    def capacity(self, used: int, cells_each: int) -> int:
        """How many items a shard's array holds."""
        if not self.on_cpu:
            return round_up(used, least=1)
        capacity = max(1, _CAPACITY_CELLS // cells_each)
        while capacity < used:
            capacity *= 8
        return capacity

    def put(self, array: NDArray[Any], device: Any) -> Any:
        """A CPU reads an aligned NumPy array in place."""
        return array if self.on_cpu else jax.device_put(array, device)

    def row_bytes(self, blocks: Blocks) -> float:
        width = -(-len(blocks.dense_columns) // self.block_width) * self.block_width
        dense = width * (4 if blocks.is_float32 and self.keeps_float32 else 8)
        return dense + 4 * len(blocks.indexed) + 12 * blocks.sparse_entries / blocks.rows


def plan_layout(blocks: Blocks, devices: tuple[Any, ...]) -> Layout:
    on_cpu, width, rows = runtime.is_cpu(devices[0]), round_up(len(blocks.dense_columns)), blocks.rows
    if on_cpu:
        speed, tile_rows = CORES if blocks.cells >= _CELLS_WORTH_THREADS else 1, TILE_ROWS
        if (tile_rows - rows) * (width + len(blocks.indexed)) > _MOST_PADDING_CELLS:
            tile_rows = 64 if rows > 32 else 16
    else:
        speed = _GPU_SPEEDUP * len(devices)
        share = power_of_two(rows / len(devices) / 8)
        tile_rows = max(64, min(share, _GPU_TILE_CELLS // power_of_two(width)))
    if blocks.sparse:
        # A tile is as deep as its fullest row, so one very full row must not pad thousands of others.
        allowed = max(blocks.sparse_entries / 4, _MOST_PADDING_CELLS)
        tile_rows = min(tile_rows, max(16, power_of_two(allowed / max(1, blocks.sparse_lengths.max()))))
    part_tiles = _PART_TILES if on_cpu else round_up(-(-rows // (tile_rows * len(devices))), least=1)
    narrow = blocks.cells >= LARGE_CELLS or not on_cpu
    layout = Layout(devices, on_cpu, tile_rows, BLOCK_WIDTH if on_cpu else width, part_tiles, narrow, speed)
    _check_memory(blocks, layout)
    return layout


def _check_memory(blocks: Blocks, layout: Layout) -> None:
    needed, available = blocks.rows * (layout.row_bytes(blocks) + 32), runtime.memory_bytes(layout.devices)
    # A GPU holds the capacity that `round_up` adds, and a tile's worth of scratch.
    if needed > available * (1 if layout.on_cpu else 0.8):
        elsewhere = "" if layout.on_cpu else ', or set device to "cpu"'
        raise TooLargeError(
            f"The data needs {_size(needed)} on the device, and {runtime.describe(layout.devices)} has "
            f"{_size(available)} in all: use fewer rows or columns, send float32{elsewhere}."
        )


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e8 else f"{count / 1e3:.0f} kB"
