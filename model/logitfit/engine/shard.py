"""Copies rows into tiles, on the host.

A tile's dense part is column-major. Its other entries are in ELL form: each line holds one slot for every row
of the tile. An indexed block is one line, and sparse blocks are as many as the fullest row has entries.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array, hstack

from logitfit.base.sizes import TILE_ROWS
from logitfit.base.threads import CORES, map_large
from logitfit.data import Ints
from logitfit.engine import memory
from logitfit.engine.layout import Layout
from logitfit.engine.tile import Tiles
from logitfit.terms.blocks import Blocks

_CELLS_PER_COPY, _PADDING_COST = 1 << 22, 4

type Source = Callable[[int, int], NDArray[np.uint8]]
"""Of memory, as `memory.zeroed` is."""


@dataclass(frozen=True)
class Shard:
    device: Any
    rows: range | Ints
    """The design's rows that it holds, in the order of its tiles."""
    dense: Any
    slots: Any
    values: Any
    """Of the sparse lines alone."""
    starts: Ints
    """Tile t has the lines from starts[t] to starts[t + 1]."""
    dense_blocks: int
    indexed_lines: int

    @property
    def tile_rows(self) -> int:
        return int(self.dense.shape[2])

    def tiles(self, numbers: Ints, capacity: int, within: Ints | int = 0) -> Tiles:
        """For a pass over these tiles or, given `within`, over one row of each."""
        if capacity == 1:
            return Tiles(self.dense, self.slots, self.values, None)
        table, count = memory.aligned((capacity + 1, 4), np.int32), len(numbers)
        table[:count, 0], table[:count, 1] = numbers, self.starts[numbers]
        table[:count, 2], table[:count, 3] = self.starts[numbers + 1], within
        table[-1, :3] = count, self.dense_blocks, self.indexed_lines
        return Tiles(self.dense, self.slots, self.values, table)


def build_shard(blocks: Blocks, slot_of: Ints, layout: Layout, source: Source = memory.recycled) -> Shard:
    """`slot_of` gives the slot of each column that is in an indexed or a sparse block."""
    rows: range | Ints = range(blocks.rows)
    firsts, in_order = np.arange(0, blocks.rows, layout.tile_rows), blocks
    depths = np.full(len(firsts), len(blocks.indexed))
    if blocks.sparse:
        lengths = blocks.sparse_lengths
        # Sorting saves padding, and costs a copy of the dense columns.
        if _PADDING_COST * (lengths.max() - lengths.mean()) > len(blocks.dense_columns):
            rows = fullest_first(blocks)
            lengths, in_order = lengths[rows], replace(blocks, sparse=[]).take(rows)
        depths += [layout.lines(length) for length in np.maximum.reduceat(lengths, firsts)]
    starts = np.append(0, np.cumsum(depths))
    slots, values = _no_entries(layout.capacity(0, layout.tile_rows), layout.tile_rows)
    if starts[-1]:
        slots = _allocate(layout, starts[-1], (layout.tile_rows,), np.int32)
    _copy_indexed(in_order, slot_of, starts, slots)
    if blocks.sparse:
        order = np.arange(blocks.rows) if isinstance(rows, range) else rows
        values = _copy_sparse(blocks, order, slot_of, starts, slots, layout)
    dense = _dense(in_order, layout, source)
    dense_blocks = layout.dense_width(blocks) // layout.block_width
    return Shard(layout.devices[0], rows, dense, slots, values, starts, dense_blocks, len(blocks.indexed))


def fullest_first(blocks: Blocks) -> Ints:
    """In this order, the rows of a tile need about as many lines."""
    return np.argsort(-blocks.sparse_lengths, kind="stable")


def _allocate(
    layout: Layout,
    used: int,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    source: Source = memory.zeroed,
) -> NDArray[Any]:
    """An array of items of this shape, of which the first `used` will be written."""
    cells, size = math.prod(shape), math.prod(shape) * np.dtype(dtype).itemsize
    return source(size * layout.capacity(int(used), cells), size * int(used)).view(dtype).reshape(-1, *shape)


@lru_cache(maxsize=4)
def _no_entries(capacity: int, tile_rows: int) -> tuple[NDArray[Any], NDArray[Any]]:
    slots, values = (
        memory.zeroed(capacity * tile_rows * kind().itemsize, 0).view(kind).reshape(-1, tile_rows)
        for kind in (np.int32, np.float64)
    )
    return slots, values


def _deal(values: NDArray[Any], tiles: NDArray[Any]) -> None:
    """Writes rows into `tiles`, whose axes are tile, row and column."""
    whole, rest = divmod(len(values), tiles.shape[1])
    if tiles.shape[1] > TILE_ROWS and values.shape[1] > 1 and values.strides[0] > values.strides[1]:
        # A long tile's rows are transposed a few at a time, while they are in cache.
        for first in range(0, len(values), TILE_ROWS):
            rows = values[first : first + TILE_ROWS]
            tiles[0, first : first + len(rows)] = rows
        return
    tiles[:whole] = values[: len(values) - rest].reshape(whole, *tiles.shape[1:])
    if rest:
        tiles[whole, :rest] = values[-rest:]


def _dense(blocks: Blocks, layout: Layout, source: Source) -> NDArray[Any]:
    tile_rows, used, width = layout.tile_rows, -(-blocks.rows // layout.tile_rows), len(blocks.dense_columns)
    count = layout.dense_width(blocks) // layout.block_width
    dtype = np.float32 if blocks.is_float32 and layout.keeps_float32 else np.float64
    dense = _allocate(layout, used * count, (layout.block_width, tile_rows), dtype, source)
    by_row = dense[: used * count].reshape(used, count * layout.block_width, tile_rows).swapaxes(1, 2)
    by_row[-1, blocks.rows - (used - 1) * tile_rows :] = by_row[..., width:] = 0
    # A matrix is transposed a piece at a time, while that is in cache. Columns go in one piece a thread.
    stride = -(-used // CORES) if blocks.rows * width > _CELLS_PER_COPY // 2 else used
    if len(blocks.dense) < width:
        stride = min(stride, max(8, _CELLS_PER_COPY // (tile_rows * width)))

    def copy(first: int) -> None:
        rows, column = slice(first * tile_rows, (first + stride) * tile_rows), 0
        for _, values in blocks.dense:
            _deal(values[rows], by_row[first:, :, column : column + values.shape[1]])
            column += values.shape[1]

    map_large(copy, range(0, used, stride), blocks.rows * width)
    return dense


def _copy_indexed(blocks: Blocks, slot_of: Ints, starts: Ints, slots: NDArray[Any]) -> None:
    tiles, tile_rows = len(starts) - 1, slots.shape[1]

    def copy(line: int) -> None:
        (codes, columns), found = blocks.indexed[line], np.zeros(tiles * tile_rows, np.int32)
        slot_of[columns].take(codes, out=found[: blocks.rows], mode="clip")
        slots[starts[:-1] + line] = found.reshape(tiles, tile_rows)

    map_large(copy, range(len(blocks.indexed)), blocks.rows * len(blocks.indexed))


def _copy_sparse(
    blocks: Blocks, order: Ints, slot_of: Ints, starts: Ints, slots: NDArray[Any], layout: Layout
) -> NDArray[Any]:
    """Gives the values."""
    parts, tile_rows, indexed = [values for _, values in blocks.sparse], layout.tile_rows, len(blocks.indexed)
    matrix = parts[0] if len(parts) == 1 else csr_array(hstack(parts))
    slot_of = np.concatenate([slot_of[first:][: values.shape[1]] for first, values in blocks.sparse])
    firsts, lengths, depths = matrix.indptr[order], blocks.sparse_lengths[order], np.diff(starts) - indexed
    # Counts and flags lose nothing in half the width, and a pass is bound by what it reads.
    with np.errstate(over="ignore"):
        narrow = matrix.data.astype(np.float32 if layout.keeps_float32 else float, copy=False)
    data = narrow if np.array_equal(narrow, matrix.data) else matrix.data.astype(float, copy=False)
    values = _allocate(layout, depths.sum(), (tile_rows,), data.dtype)

    def copy(tile: int) -> None:
        part, position = slice(tile * tile_rows, (tile + 1) * tile_rows), np.arange(depths[tile])[:, None]
        entries, present = firsts[part] + position, position < lengths[part]
        where = (slice(depths[tile]), slice(len(firsts[part])))
        found = slot_of.take(matrix.indices.take(entries, mode="clip"))
        np.multiply(found, present, out=slots[starts[tile] + indexed :][where])
        np.multiply(
            data.take(entries, mode="clip"), present, out=values[starts[tile] - tile * indexed :][where]
        )

    # The fullest tiles come first, so each thread takes some from everywhere.
    map_large(copy, sorted(np.flatnonzero(depths).tolist(), key=lambda tile: tile % CORES), matrix.nnz)
    return values
