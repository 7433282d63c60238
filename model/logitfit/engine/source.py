"""The rows of a fit, as parts that `reduce` passes to a kernel."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from logitfit.base.threads import map_large
from logitfit.data import Bools, Floats, Ints
from logitfit.engine import memory, passes, runtime
from logitfit.engine.design import WORK_PER_CALL, Design
from logitfit.engine.programs import Program
from logitfit.engine.shard import Shard
from logitfit.engine.tile import Tiles

_WORK_WORTH_THREADS = 5e5
# It starts threads only as they are needed, so that no fit waits for another's.
_pool = ThreadPoolExecutor(64, "pass")


@dataclass(frozen=True)
class Part:
    """Some tiles of one device. Its vectors have an entry for each of its rows."""

    design: Design
    device: Any
    tiles: Tiles
    rows: slice | Ints
    """Their numbers in the design."""
    y: Bools
    weight: Floats
    offset: Floats
    padded: tuple[Any, Any, Any]
    """The last three, as programs take them."""
    thread: int = 0
    """Parts with one number here are read one after another."""

    def run(self, program: Program, *arrays: Any, **fixed: Any) -> Any:
        return program(self.device, self.tiles, *arrays, **fixed)

    def pad(self, by_row: Floats) -> Any:
        if by_row is self.weight:
            return self.padded[1]
        return memory.in_tiles(by_row, self.padded[1].shape, float)

    def times(self, theta: Floats, squared: bool = False) -> Floats:
        found = self.run(
            passes.products, self.design.scaling, self.design.in_slots(theta)[0], np.array(squared)
        )
        return np.asarray(found).ravel()[: len(self.y)]

    def margins(self, theta: Floats) -> Floats:
        return self.times(theta) + self.offset

    def column_sums(self, by_row: Floats, squared: bool = False) -> Floats:
        """X'w, or the same of X's squares."""
        found = self.run(passes.column_sums, self.design.scaling, self.pad(by_row), np.array(squared))
        return np.asarray(found).take(self.design.slots)


def add(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return tuple(map(add, left, right, strict=False))
    return None if left is None else left + right


@dataclass(frozen=True)
class RowSource:
    design: Design
    y: Bools
    weight: Floats
    """Each row's share of the total."""
    offset: Floats | None
    _tiled: dict[int, list[_Vector]] = field(default_factory=dict, kw_only=True, init=False)
    _parts: dict[int, list[Part]] = field(default_factory=dict, kw_only=True, init=False)

    def reduce[Result](
        self,
        kernel: Callable[[Part], Result],
        combine: Callable[[Result, Result], Result] = add,
        work: float | None = None,
    ) -> Result:
        """The kernel's results on all parts, combined in a fixed order. Several threads may run it.

        `work` is its cost, if that is not about a gradient's. Each part is short, so a fit can be stopped.
        """
        parts, checkpoint = self.parts(work), self.design.checkpoint
        checkpoint()
        threads = min(len(parts), self.design.layout.threads)
        if len(parts) == 1:
            return kernel(parts[0])
        stop = threading.Event()

        def fold(thread: int) -> Result:
            total = kernel(parts[thread])
            for part in parts[thread + threads :: threads]:
                if stop.is_set():
                    break
                if not thread:
                    checkpoint()
                total = combine(total, kernel(part))
            return total

        others = [_pool.submit(fold, thread) for thread in range(1, threads)]
        try:
            return reduce(combine, (other.result() for other in others), fold(0))
        finally:
            stop.set()
            wait(others)

    def by_row(self, kernel: Callable[[Part], Floats]) -> Floats:
        """The kernel's number for each row, for the few steps that must keep one."""
        values = np.empty(self.design.rows)

        def store(part: Part) -> None:
            values[part.rows] = kernel(part)

        self.reduce(store)
        return values

    def parts(self, work: float | None = None) -> list[Part]:
        design, layout = self.design, self.design.layout
        work = work or design.gradient_work
        threads = layout.threads if work * layout.speed >= _WORK_WORTH_THREADS else 1
        tiles = design.rows_read / layout.tile_rows
        # `work` is for each core, and one call runs on one core.
        calls = max(work * layout.speed / WORK_PER_CALL, tiles / layout.part_tiles)
        size = min(int(tiles / (threads * np.ceil(calls / threads))) + 1, layout.part_tiles)
        if size not in self._parts:
            by_shard = map_large(lambda index: self._cut(index, size), range(len(design.shards)), design.rows)
            parts = (part for own in by_shard for part in own)
            self._parts[size] = [replace(part, thread=at % layout.threads) for at, part in enumerate(parts)]
        return self._parts[size]

    def _cut(self, index: int, size: int) -> list[Part]:
        design, shard = self.design, self.design.shards[index]
        tile_rows, capacity, step = shard.tile_rows, design.layout.part_tiles, design.step
        numbers = np.arange(step // 2, len(shard.starts) - 1, step)
        rows: Any = shard.rows
        if step > 1:
            places = (numbers[:, None] * tile_rows + np.arange(tile_rows)).ravel()
            places = places[places < len(rows)]
            rows = places + rows.start if isinstance(rows, range) else rows[places]
        if index not in self._tiled:
            self._tiled[index] = self._in_tiles(shard, rows, len(numbers) - 1 + capacity)
        parts = []
        for first in range(0, len(numbers), size):
            own = rows[first * tile_rows : (first + size) * tile_rows]
            (y, weight, offset), padded = zip(
                *(vector.part(first, capacity, len(own)) for vector in self._tiled[index]), strict=True
            )
            tiles = shard.tiles(numbers[first : first + size], capacity)
            parts.append(Part(design, shard.device, tiles, _index(own), y, weight, offset, padded))
        return parts

    def _in_tiles(self, shard: Shard, rows: range | Ints, tiles: int) -> list[_Vector]:
        layout = self.design.layout

        def tiled(values: NDArray[Any], dtype: type) -> NDArray[Any]:
            return memory.in_tiles(values[_index(rows)], (tiles, shard.tile_rows), dtype)

        weight = tiled(self.weight, float)
        # A tile that is read weighs for those that are not.
        if self.design.step > 1:
            weight.ravel()[: len(rows)] *= self.design.step
        vectors = [tiled(self.y, bool), weight] + ([] if self.offset is None else [tiled(self.offset, float)])
        found = [_Vector(each, None if layout.on_cpu else layout.put(each, shard.device)) for each in vectors]
        return [*found, _zeros(shard.device, layout.part_tiles, shard.tile_rows)][:3]


class _Vector(NamedTuple):
    """A number for each row of a shard, with a line for each tile."""

    on_host: NDArray[Any]
    on_card: Any
    repeats: bool = False
    """Whether any part's lines are its first ones."""

    def part(self, first: int, capacity: int, rows: int) -> tuple[NDArray[Any], Any]:
        """As kernels read it, and as programs do."""
        lines = self.on_host if self.repeats else self.on_host[first : first + capacity]
        return lines.ravel()[:rows], lines if self.on_card is None else self.on_card


def _index(rows: range | Ints) -> slice | Ints:
    return slice(rows.start, rows.stop) if isinstance(rows, range) else rows


@lru_cache(maxsize=16)
def _zeros(device: Any, *shape: int) -> _Vector:
    zeros = memory.aligned(shape, float)
    return _Vector(zeros, None if runtime.is_cpu(device) else jax.device_put(zeros, device), repeats=True)
