"""The standardised design matrix, as the host sees it: NumPy in, NumPy out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from jax import Array

from logitfit.base.memory import reserve
from logitfit.base.wording import counted
from logitfit.data import Bools, Floats, Ints
from logitfit.engine import passes
from logitfit.engine.encoded import Encoded
from logitfit.engine.hessian import Selection
from logitfit.engine.layout import Layout, power_of_two
from logitfit.engine.runtime import fetch
from logitfit.engine.tile import Data, Scaling
from logitfit.engine.tiles import Tiles, build_tiles, row_order

_ROWS_PER_CALL = 1 << 17
# Work is counted in cells read by a gradient pass. This much takes a CPU core about a tenth of a second.
WORK_PER_CALL = 2e8
_SLAB_ENTRY_WORK = 3
_FLOPS_PER_CELL = 40
_GPU_SPEEDUP = 100
_MOST_GROUP_CELLS = 1 << 23


@dataclass(frozen=True)
class Design:
    encoded: Encoded
    layout: Layout
    order: Ints | None
    tiles: Tiles
    centre: Floats
    factor: Floats
    """Term j's standardised value is (value − centre[j]) · factor[j]."""
    checkpoint: Callable[[], None]
    """Called between the parts of a long pass, and may raise to stop it."""
    mean_squares: Floats | None = None
    """Of the standardised terms, if they are known."""
    step: int = 1
    """Above 1, sums read only every so-manyth tile, and estimate those of all rows."""

    @staticmethod
    def build(encoded: Encoded, layout: Layout, checkpoint: Callable[[], None]) -> "Design":
        order = row_order(encoded)
        tiles = build_tiles(encoded, layout, order)
        return Design(
            encoded, layout, order, tiles, np.zeros(encoded.size), np.ones(encoded.size), checkpoint
        )

    def scaled(self, centre: Floats, factor: Floats, mean_squares: Floats | None = None) -> "Design":
        return replace(self, centre=centre, factor=factor, mean_squares=mean_squares)

    def take(self, rows: Ints) -> "Design":
        reserve(2 * len(rows) * self.encoded.row_bytes, f"Copying {counted(len(rows), 'row')} of the fit")
        part = Design.build(self.encoded.take(rows), self.layout, self.checkpoint)
        return part.scaled(self.centre, self.factor)

    @property
    def rows(self) -> int:
        return self.encoded.rows

    @property
    def rows_read(self) -> int:
        return self.rows // self.step

    @property
    def size(self) -> int:
        return self.encoded.size

    @property
    def is_dense(self) -> Bools:
        """Which terms are stored as columns rather than in slabs."""
        dense = np.arange(self.size) <= self.encoded.block_width
        dense[list(self.encoded.columns)] = True
        return dense

    @property
    def gradient_work(self) -> float:
        return self._work(self.layout.dense_width + self.encoded.entries_per_row * _SLAB_ENTRY_WORK)

    @property
    def hessian_work(self) -> float:
        width, entries = self.layout.dense_width, self.encoded.entries_per_row
        pairs = width**2 * 2 / _FLOPS_PER_CELL + entries * (entries + width) * _SLAB_ENTRY_WORK / 2
        return self.gradient_work + self._work(pairs)

    def _work(self, per_row: float) -> float:
        speed = len(self.layout.devices) * (1 if self.layout.on_cpu else _GPU_SPEEDUP)
        return self.rows_read * (per_row + 16) / speed

    @cached_property
    def scaling(self) -> Scaling:
        encoded = self.encoded
        terms = np.zeros(self.layout.dense_width, np.int32)
        terms[: encoded.block_width] = np.arange(1, encoded.block_width + 1)
        if encoded.columns:
            terms[[term - 1 for term in encoded.columns if term <= encoded.block_width]] = 0
            terms[encoded.block_width : encoded.dense_width] = list(encoded.columns)
        centre, factor = self.layout.pad(self.centre), self.layout.pad(self.factor)
        factor[0] = 0
        dense_factor = factor[terms]
        factor[terms] = 0
        parts: Any = (terms, centre[terms], dense_factor, np.where(factor, centre, 0), factor)
        return Scaling(*parts)

    def selection(self, terms: Ints) -> Selection:
        """Of `terms`, which are sorted and start with the intercept."""
        whole: Any = self.scaling
        size = power_of_two(max(len(terms), 64))
        renumbered = np.zeros(self.layout.size, np.int32)
        renumbered[terms] = np.arange(len(terms))
        chosen = np.flatnonzero(renumbered[whole.dense_terms])
        rows, dense_terms = np.zeros((2, min(size, self.layout.dense_width)), np.int32)
        rows[: len(chosen)], dense_terms[: len(chosen)] = chosen, renumbered[whole.dense_terms[chosen]]
        centre, factor = np.zeros((2, size))
        centre[: len(terms)], factor[: len(terms)] = whole.slab_centre[terms], whole.slab_factor[terms]
        scaling: Any = (dense_terms, whole.dense_centre[rows], whole.dense_factor[rows], centre, factor)
        parts: Any = (rows, renumbered, Scaling(*scaling))
        return Selection(*parts)

    def put_rows(self, values: Floats | None) -> Any:
        """A number for each row, on the devices. None is zeros."""
        layout, room = self.layout, self.layout.tile_room(self.rows)
        if values is None:
            return _zero_rows(layout, room)
        shards = layout.allocate((room, layout.tile_rows), float, layout.tiles(self.rows))
        layout.deal(values if self.order is None else values[self.order], shards.swapaxes(0, 1))
        return layout.put(shards)

    def data(self, signed_weight: Floats | None = None, offset: Floats | None = None) -> Data:
        weights = self.put_rows(signed_weight)
        offsets = self.put_rows(offset)
        return Data(self.tiles, weights, offsets, self.scaling, self.window, self.layout.mesh)

    @property
    def window(self) -> Any:
        return np.array([self.step // 2, self.layout.tiles(self.rows), self.step], np.int32)

    def windows(self, data: Data, work: float, most: int | None = None) -> Iterator[Data]:
        """Parts of the data, each quick enough that a cancelled job stops soon."""
        tiles = self.layout.tiles(self.rows)
        stride = min(max(1, int(tiles / self.step * WORK_PER_CALL / work)), most or tiles) * self.step
        for first in range(self.step // 2, tiles, stride):
            self.checkpoint()
            window: Any = np.array([first, min(first + stride, tiles), self.step], np.int32)
            yield replace(data, window=window)

    def _by_row(self, kernel: Callable[..., Array], work: float, *arguments: Any) -> Floats:
        layout, most = self.layout, max(1, _ROWS_PER_CALL // self.layout.tile_rows)
        values = np.empty((layout.tiles(self.rows), len(layout.devices), layout.tile_rows))
        for part in self.windows(self.data(), work, most):
            first, last, _ = part.window
            result = fetch(layout.mesh, kernel, part, *arguments, tiles=most).reshape(
                -1, most, layout.tile_rows
            )
            values[first:last] = result[:, : last - first].swapaxes(0, 1)
        in_tile_order = values.ravel()[: self.rows]
        if self.order is None:
            return in_tile_order
        in_row_order = np.empty(self.rows)
        in_row_order[self.order] = in_tile_order
        return in_row_order

    def times(self, theta: Floats) -> Floats:
        return self._by_row(passes.products, self.gradient_work, self.layout.pad(theta))

    def squared_norms(self) -> Floats:
        return self._by_row(passes.squared_norms, self.gradient_work)

    def quadratic_forms(self, matrix: Floats) -> Floats:
        padded = np.pad(matrix, (0, self.layout.size - self.size))
        return self._by_row(passes.quadratic_forms, self.hessian_work, padded)

    def sums_by_group(self, weight: Floats, group: Ints) -> Iterator[Floats]:
        """The sum of weight · row in each group, for some groups at a time."""
        count, data = int(group.max()) + 1, self.data(weight, group.astype(float))
        at_once = min(power_of_two(max(count, 1024)), power_of_two(_MOST_GROUP_CELLS / self.layout.size))
        copies = 2 * len(self.layout.devices) + 2
        reserve(copies * 8 * at_once * self.layout.size, "Summing the rows by group")
        for first in range(0, count, at_once):
            self.checkpoint()
            sums = fetch(data.mesh, passes.sums_by_group, data, np.int32(first), groups=at_once)
            yield np.asarray(sums)[: count - first, : self.size]


@lru_cache(maxsize=2)
def _zero_rows(layout: Layout, room: int) -> Any:
    return layout.put(layout.allocate((room, layout.tile_rows), float, used=0))
