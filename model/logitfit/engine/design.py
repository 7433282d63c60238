"""A design matrix on the devices, with the centre and the factor that standardise each column."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitfit.base.memory import reserve
from logitfit.base.wording import counted
from logitfit.data import Floats, Ints
from logitfit.engine import memory
from logitfit.engine.layout import SLOT_CAPACITIES, SMALL_SIDES, Layout, graded, plan_layout
from logitfit.engine.shard import Shard, build_shard
from logitfit.engine.transfer import send_to_cards
from logitfit.terms.blocks import Blocks

# Work is counted in cells read by a gradient pass. This much takes a CPU core about a tenth of a second.
WORK_PER_CALL = 2e8
_ROW_WORK, _ENTRY_WORK, _FLOPS_PER_CELL = 16, 3, 26
_SMALL_CELLS = 1 << 19


@dataclass(frozen=True)
class Design:
    blocks: Blocks
    layout: Layout
    shards: list[Shard]
    slots: Ints
    """Each column's place in the vectors that a pass takes and gives."""
    capacity: int
    """The length of those vectors."""
    centre: Floats
    factor: Floats
    """Column j's standardised value is (value − centre[j]) · factor[j]."""
    checkpoint: Callable[[], None]
    """Called between the parts of a pass, and may raise to stop it."""
    mean_squares: Floats | None = None
    """Of the standardised columns, if they are known."""
    step: int = 1
    """Above 1, sums read only every so-manyth tile, and estimate those of all rows."""

    @staticmethod
    def build(blocks: Blocks, devices: tuple[Any, ...], checkpoint: Callable[[], None]) -> Design:
        # On a small table, one kind of block saves more in calls than its zeros cost.
        is_small = blocks.size <= SMALL_SIDES[-1] and blocks.rows * blocks.size <= _SMALL_CELLS
        if is_small and not blocks.is_plain_matrix:
            blocks = blocks.all_dense()
        layout, dense = plan_layout(blocks, devices), blocks.dense_columns
        # The entries of a column that a dense one has replaced go to slot 0.
        has_entries = ~blocks.is_dense
        before = layout.dense_width(blocks)
        slots = ((before + np.cumsum(has_entries)) * has_entries).astype(np.int32)
        if layout.on_cpu:
            shards = [build_shard(blocks, slots, layout)]
        else:
            shards = send_to_cards(blocks, slots, layout)
        capacity = graded(1 + max(before + int(has_entries.sum()), layout.block_width), SLOT_CAPACITIES)
        slots[dense] = np.arange(1, len(dense) + 1)
        centre, factor = np.zeros(blocks.size), np.ones(blocks.size)
        return Design(blocks, layout, shards, slots.astype(np.intp), capacity, centre, factor, checkpoint)

    def of(self, blocks: Blocks) -> Design:
        """Other blocks on the same devices, not yet scaled."""
        return Design.build(blocks, self.layout.devices, self.checkpoint)

    def scaled(self, centre: Floats, factor: Floats, mean_squares: Floats | None = None) -> Design:
        return replace(self, centre=centre, factor=factor, mean_squares=mean_squares)

    def take(self, rows: Ints) -> Design:
        reserve(2 * len(rows) * self.row_bytes, f"Copying {counted(len(rows), 'row')} of the fit")
        return self.of(self.blocks.take(rows)).scaled(self.centre, self.factor)

    @property
    def rows(self) -> int:
        return self.blocks.rows

    @property
    def rows_read(self) -> int:
        return self.rows // self.step

    @property
    def size(self) -> int:
        return self.blocks.size

    @property
    def row_bytes(self) -> float:
        return self.layout.row_bytes(self.blocks)

    @property
    def dense_width(self) -> int:
        return self.layout.dense_width(self.blocks)

    @cached_property
    def gradient_work(self) -> float:
        return self.work(self.dense_width + self.blocks.entries_per_row * _ENTRY_WORK)

    @cached_property
    def hessian_work(self) -> float:
        width, entries = self.dense_width, self.blocks.entries_per_row
        pairs = width**2 * 2 / _FLOPS_PER_CELL + entries * (entries + width) * _ENTRY_WORK / 2
        return self.gradient_work + self.work(pairs)

    def work(self, per_row: float) -> float:
        """For each core."""
        return self.rows_read * (per_row + _ROW_WORK) / self.layout.speed

    @cached_property
    def scaling(self) -> Floats:
        scaling = self.in_slots(self.centre, self.factor)
        scaling[:, 0] = 0
        return scaling

    def in_slots(self, *by_column: NDArray[Any]) -> Floats:
        padded = memory.aligned((len(by_column), self.capacity), float)
        for line, values in zip(padded, by_column, strict=True):
            line[self.slots] = values
        return padded
