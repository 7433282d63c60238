"""Copies encoded rows into tiles.

A tile has a dense part, feature-major, and some slabs. A slab holds one term index for each row of the tile:
a category is one slab, and a sparse matrix is as many as the tile's fullest row has entries, with values.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from numpy.typing import NDArray
from scipy.sparse import csr_array

from logitfit.base.threads import CORES, map_large
from logitfit.data import Ints
from logitfit.engine import memory
from logitfit.engine.encoded import Encoded
from logitfit.engine.layout import Layout

_CELLS_PER_COPY = 1 << 22


class Slabs(NamedTuple):
    starts: Array
    """Tile t has slabs starts[t] to starts[t + 1]."""
    terms: Array
    """Index 0 is no term."""
    values: Array | None


class Tiles(NamedTuple):
    dense: Array
    slabs: Slabs | None


def row_order(encoded: Encoded) -> Ints | None:
    """Sparse rows go in order of fullness, so that those of a tile need about as many slabs."""
    return None if encoded.sparse is None else np.argsort(-np.diff(encoded.sparse.indptr), kind="stable")


def build_tiles(encoded: Encoded, layout: Layout, order: Ints | None) -> Tiles:
    if encoded.sparse is not None and order is not None:
        columns = {term: values[order] for term, values in encoded.columns.items()}
        dense = _dense(Encoded(encoded.rows, encoded.size, columns=columns), layout)
        return Tiles(dense, _sparse_slabs(encoded.sparse, order, layout))
    return Tiles(_dense(encoded, layout), _category_slabs(encoded, layout) if encoded.categories else None)


def _dense(encoded: Encoded, layout: Layout) -> Array:
    used, width = layout.tiles(encoded.rows), layout.dense_width
    shape = (layout.tile_room(encoded.rows), width, layout.tile_rows)
    source = partial(memory.recycled, shards=len(layout.devices))
    shards = layout.allocate(shape, np.float32 if encoded.is_float32 else np.float64, used, source)
    shards[:, used - 1] = shards[:, :used, encoded.dense_width :] = 0
    by_row = shards.transpose(1, 0, 3, 2)
    turn = layout.tile_rows * len(layout.devices)
    stride = min(max(8, _CELLS_PER_COPY // (turn * width)), -(-used // len(layout.devices)))

    def copy(first: int) -> None:
        rows, tiles = slice(first * turn, (first + stride) * turn), by_row[first:]
        if encoded.block is not None:
            layout.deal(encoded.block[rows], tiles[..., : encoded.block_width])
        for index, values in enumerate(encoded.columns.values(), encoded.block_width):
            layout.deal(values[rows], tiles[..., index])

    map_large(copy, range(0, used, stride), encoded.rows * encoded.dense_width)
    dense: Array = layout.put(shards)
    return dense


def _starts(depths: Ints, rows: int, layout: Layout) -> NDArray[np.int32]:
    """From the slab count of each tile on each device."""
    starts = layout.allocate((layout.tile_room(rows) + 16,), np.int32, 0)
    np.cumsum(depths.T, axis=1, out=starts[:, 1 : len(depths) + 1])
    return starts


def _slab_arrays(used: int, dtype: Any, layout: Layout) -> NDArray[Any]:
    return layout.allocate((layout.room(max(used, 1), layout.tile_rows), layout.tile_rows), dtype, used)


def _category_slabs(encoded: Encoded, layout: Layout) -> Slabs:
    used, depth, devices = layout.tiles(encoded.rows), len(encoded.categories), len(layout.devices)
    terms = _slab_arrays(used * depth, np.int32, layout)

    def copy(index: int) -> None:
        codes, term_of_code = encoded.categories[index]
        layout.deal(term_of_code.take(codes), terms[:, index::depth].swapaxes(0, 1))

    map_large(copy, range(depth), encoded.rows * depth)
    starts = _starts(np.full((used, devices), depth), encoded.rows, layout)
    return Slabs(layout.put(starts), layout.put(terms), None)


def _sparse_slabs(matrix: csr_array, order: Ints, layout: Layout) -> Slabs:
    rows, devices, tile_rows = len(order), len(layout.devices), layout.tile_rows
    firsts, lengths = matrix.indptr[order], np.diff(matrix.indptr)[order]
    depths = np.zeros(layout.tiles(rows) * devices, np.int32)
    depths[: -(-rows // tile_rows)] = lengths[::tile_rows]
    starts = _starts(depths.reshape(-1, devices), rows, layout)
    used = int(depths.reshape(-1, devices).sum(axis=0).max())
    # Counts and flags lose nothing in half the width, and a pass is bound by what it reads.
    with np.errstate(over="ignore"):
        narrow = matrix.data.astype(np.float32, copy=False)
    data = narrow if np.array_equal(narrow, matrix.data) else matrix.data.astype(float, copy=False)
    terms, values = _slab_arrays(used, np.int32, layout), _slab_arrays(used, data.dtype, layout)

    def copy(tile: int) -> None:
        (local, device), part = divmod(tile, devices), slice(tile * tile_rows, (tile + 1) * tile_rows)
        position = np.arange(depths[tile])[:, None]
        entries, present = firsts[part] + position, position < lengths[part]
        where = (device, slice(*starts[device, local : local + 2]), slice(len(firsts[part])))
        np.multiply(
            matrix.indices.take(entries, mode="clip") + 1, present, out=terms[where], casting="unsafe"
        )
        np.multiply(data.take(entries, mode="clip"), present, out=values[where])

    # The fullest tiles come first, so each thread takes some from everywhere.
    map_large(copy, sorted(np.flatnonzero(depths).tolist(), key=lambda tile: tile % CORES), matrix.nnz)
    return Slabs(layout.put(starts), layout.put(terms), layout.put(values))
