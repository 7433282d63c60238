"""The shapes that a design takes on the devices.

Rows are cut into tiles that fit a core's cache, and a tile's dense columns into blocks. A pass loops over as
many of each as are in use, so on a CPU every array has one of a few capacities, however large the table.
Spare capacity in an input is never touched, and takes no memory. An output is zeroed, so its size is graded.

A GPU waits for the host at each turn of such a loop. So there a tile is large and has arrays of its own, and
a program reads one whole, with no loop over its rows. It is compiled for the tile's shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from logitfit.base.limits import MAX_HESSIAN_TERMS
from logitfit.base.sizes import BLOCK_WIDTH, LARGE_CELLS, TILE_ROWS, in_blocks
from logitfit.base.threads import CORES
from logitfit.engine import runtime
from logitfit.errors import DeviceMemoryError
from logitfit.terms.blocks import Blocks

SLOT_CAPACITIES = (256, 4096, 1 << 15, 1 << 17, (1 << 20) + 4096)
GRAM_SIDES = (*range(8, 64, 8), *range(64, 128, 16), 128, 256, 512, 1024, 2048, MAX_HESSIAN_TERMS + 72)
SMALL_SIDES = (8, 16, 32, 64)
_PART_TILES = 128
_CAPACITY_CELLS = 1 << 27
_MOST_PADDING_CELLS = 1 << 22
_GPU_TILE_CELLS, _GPU_TILE_ROWS = 1 << 25, (64, 1 << 20)
_GPU_SPEEDUP = 100
# While one thread waits for a result, the others keep the card busy.
_THREADS_A_CARD = 4
# The rest is for temporaries and padding.
_USABLE_SHARE = 0.8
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
    """On a GPU, tiles of very full sparse rows have fewer."""
    block_width: int
    part_tiles: int
    """The most tiles that one call of a program reads."""
    keeps_float32: bool
    speed: int
    """Beside one core's."""

    @property
    def threads(self) -> int:
        return CORES if self.on_cpu else _THREADS_A_CARD * len(self.devices)

    def capacity(self, used: int, cells_each: int) -> int:
        """How many items a shard's array holds."""
        if not self.on_cpu:
            return used
        capacity = max(1, _CAPACITY_CELLS // cells_each)
        while capacity < used:
            capacity *= 8
        return capacity

    def lines(self, entries: int) -> int:
        """For a tile whose fullest row has this many sparse entries. On a GPU, few shapes should occur."""
        return entries if self.on_cpu else max(8, power_of_two(entries))

    def put(self, array: NDArray[Any], device: Any) -> Any:
        """A CPU reads an aligned NumPy array in place."""
        return array if self.on_cpu else jax.device_put(array, device)

    def dense_width(self, blocks: Blocks) -> int:
        return in_blocks(len(blocks.dense_columns)) if self.on_cpu else self.block_width

    def row_bytes(self, blocks: Blocks) -> float:
        dense = self.dense_width(blocks) * (4 if blocks.is_float32 and self.keeps_float32 else 8)
        entries = blocks.sparse_entries / blocks.rows
        if blocks.sparse and not self.on_cpu:
            entries = (
                sum(
                    self.lines(length) * rows
                    for length, rows in enumerate(np.bincount(blocks.sparse_lengths).tolist())
                    if rows
                )
                / blocks.rows
            )
        return dense + 4 * len(blocks.indexed) + 12 * entries


def plan_layout(blocks: Blocks, devices: tuple[Any, ...]) -> Layout:
    """On as few of the devices as hold the data, since more only add trips to the host."""
    for count in range(1, len(devices) + 1):
        layout = (_for_cpu if runtime.is_cpu(devices[0]) else _for_cards)(blocks, devices[:count])
        needed = blocks.rows * (layout.row_bytes(blocks) + 32)
        available = count * min(map(runtime.free_bytes, layout.devices))
        if needed <= available * (1 if layout.on_cpu else _USABLE_SHARE):
            return layout
    raise DeviceMemoryError(
        f"The data needs {_size(needed)} on the device, and {runtime.describe(devices)} has "
        f"{_size(available)} to offer: {runtime.SHRINK}."
    )


def _for_cpu(blocks: Blocks, devices: tuple[Any, ...]) -> Layout:
    speed, tile_rows = CORES if blocks.cells >= _CELLS_WORTH_THREADS else 1, TILE_ROWS
    width = round_up(len(blocks.dense_columns)) + len(blocks.indexed)
    if (tile_rows - blocks.rows) * width > _MOST_PADDING_CELLS:
        tile_rows = 64 if blocks.rows > 32 else 16
    if blocks.sparse:
        # A tile is as deep as its fullest row, so one very full row must not pad thousands of others.
        allowed = max(blocks.sparse_entries / 4, _MOST_PADDING_CELLS)
        tile_rows = min(tile_rows, max(16, power_of_two(allowed / max(1, int(blocks.sparse_lengths.max())))))
    return Layout(devices, True, tile_rows, BLOCK_WIDTH, _PART_TILES, blocks.cells >= LARGE_CELLS, speed)


def _for_cards(blocks: Blocks, devices: tuple[Any, ...]) -> Layout:
    width = round_up(len(blocks.dense_columns)) if blocks.dense else 1
    share = power_of_two(blocks.rows / len(devices))
    tile_rows = max(min(share, card_tile_rows(width, len(blocks.indexed))), _GPU_TILE_ROWS[0])
    return Layout(devices, False, tile_rows, width, 1, True, _GPU_SPEEDUP * len(devices))


def card_tile_rows(width: int, lines: int) -> int:
    """The most for a tile of this many dense columns and lines of entries."""
    return min(max(16, _GPU_TILE_CELLS // power_of_two(max(width, 4 * lines))), _GPU_TILE_ROWS[1])


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e8 else f"{count / 1e3:.0f} kB"
