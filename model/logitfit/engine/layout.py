"""The shapes that data takes on the devices.

Rows are cut into tiles that fit a core's cache, and dealt to the devices in turn. A compiled pass loops over
as many tiles as are in use, so on a CPU the arrays can have far more room than rows: the unused part is never
touched and costs nothing, and a new row count needs no new program.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import DTypeLike, NDArray

from logitfit.data import Floats
from logitfit.engine import memory, runtime
from logitfit.engine.encoded import Encoded
from logitfit.errors import TooLargeError

AXIS = "rows"
_CPU_TILE_CELLS = 1 << 16
_GPU_TILE_CELLS = 1 << 25
_SMALL_ROOM_CELLS = 1 << 21
_LARGE_ROOM_CELLS = 1 << 28
_Source = Callable[[int, int], NDArray[np.uint8]]


def round_up(count: int, least: int = 8) -> int:
    """The next of a few sizes, wasting at most an eighth, so that similar data shares compiled programs."""
    step = max(least, 1 << max(0, count.bit_length() - 4))
    return max(1, -(-count // step)) * step


def power_of_two(count: float) -> int:
    return 1 << (max(1, int(np.ceil(count))) - 1).bit_length()


@cache
def _mesh(devices: tuple[Any, ...]) -> Mesh:
    return Mesh(np.array(devices), (AXIS,))


@dataclass(frozen=True)
class Layout:
    devices: tuple[Any, ...]
    tile_rows: int
    dense_width: int
    size: int
    """The padded number of terms."""

    @property
    def mesh(self) -> Mesh | None:
        return _mesh(self.devices) if len(self.devices) > 1 else None

    @property
    def on_cpu(self) -> bool:
        return bool(self.devices[0].platform == "cpu")

    def tiles(self, rows: int) -> int:
        """How many tiles each device holds."""
        return -(-rows // (self.tile_rows * len(self.devices)))

    def room(self, used: int, cells_each: int) -> int:
        """How many items to make room for on each device."""
        if not self.on_cpu:
            return round_up(used, least=1)
        room = max(1, (_LARGE_ROOM_CELLS if self.mesh else _SMALL_ROOM_CELLS) // cells_each)
        while room < used:
            room *= 8
        return room

    def tile_room(self, rows: int) -> int:
        return self.room(self.tiles(rows), self.tile_rows * self.dense_width)

    def allocate(
        self, shape: tuple[int, ...], dtype: DTypeLike, used: int, source: _Source = memory.zeroed
    ) -> NDArray[Any]:
        """An array of this shape for each device, whose first `used` items will be written."""
        each = math.prod(shape[1:]) * np.dtype(dtype).itemsize * len(self.devices)
        return source(each * shape[0], each * used).view(dtype).reshape(len(self.devices), *shape)

    def put(self, shards: NDArray[Any]) -> Any:
        """Give each device its entry of `shards`. On a CPU, nothing is copied."""
        joined: Any = shards.reshape(-1, *shards.shape[2:])
        if self.mesh:
            return jax.device_put(joined, NamedSharding(self.mesh, PartitionSpec(AXIS)))
        # A program takes a NumPy array as it is, which is quicker, but then runs on the default device.
        return joined if runtime.has_only_cpus() else jax.device_put(joined, self.devices[0])

    def deal(self, values: NDArray[Any], tiles: NDArray[Any]) -> None:
        """Write rows into `tiles`, whose axes are tile, device, row and any that `values` has left."""
        turn = tiles.shape[1] * self.tile_rows
        whole, rest = divmod(len(values), turn)
        tiles[:whole] = values[: whole * turn].reshape(whole, *tiles.shape[1:])
        for device, start in enumerate(range(whole * turn, whole * turn + rest, self.tile_rows)):
            part = values[start : start + self.tile_rows]
            tiles[whole, device, : len(part)] = part

    def pad(self, vector: NDArray[Any]) -> Floats:
        padded = np.zeros(self.size, vector.dtype)
        padded[: len(vector)] = vector
        return padded


def plan_layout(encoded: Encoded, devices: tuple[Any, ...]) -> Layout:
    width = round_up(encoded.dense_width)
    has_slabs = bool(encoded.categories) or encoded.sparse is not None
    size = 1 + (round_up(max(encoded.size - 1, width), least=64) if has_slabs else width)
    if devices[0].platform == "cpu":
        tile_rows = min(max(512, _CPU_TILE_CELLS // power_of_two(width)), 2048 if len(devices) > 1 else 512)
        if width > 512:
            tile_rows = min(tile_rows, power_of_two(max(16, encoded.rows / len(devices) / 4)))
    else:
        share = power_of_two(encoded.rows / len(devices) / 8)
        tile_rows = max(64, min(share, _GPU_TILE_CELLS // power_of_two(width)))
    if encoded.sparse is not None:
        # A tile is as deep as its fullest row, so one very full row must not pad thousands of others.
        fullest = max(1, int(np.diff(encoded.sparse.indptr).max()))
        tile_rows = min(tile_rows, max(16, power_of_two(max(encoded.sparse.nnz, 1 << 22) / fullest / 4)))
    layout = Layout(devices, tile_rows, width, size)
    _check_memory(encoded, layout)
    return layout


def _check_memory(encoded: Encoded, layout: Layout) -> None:
    entry = 4 if encoded.sparse is None else 12
    row = layout.dense_width * (4 if encoded.is_float32 else 8) + encoded.entries_per_row * entry + 32
    needed, available = encoded.rows * row, runtime.memory_bytes(layout.devices)
    # A GPU holds the room that `round_up` adds, and a tile's worth of scratch.
    if needed > available * (1 if layout.on_cpu else 0.8):
        elsewhere = "" if layout.on_cpu else ', or set device to "cpu"'
        raise TooLargeError(
            f"The data needs {_size(needed)} on the device, and {runtime.describe(layout.devices)} has "
            f"{_size(available)} in all: use fewer rows or columns, send float32{elsewhere}."
        )


def _size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e8 else f"{count / 1e3:.0f} kB"
