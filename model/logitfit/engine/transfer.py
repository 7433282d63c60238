"""Sends a design to the cards a tile at a time, so that the host never holds a second copy of it."""

import threading
from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np
from numpy.typing import NDArray

from logitfit.base.threads import map_large
from logitfit.data import Ints
from logitfit.engine import memory
from logitfit.engine.layout import Layout, card_tile_rows
from logitfit.engine.shard import Shard, build_shard, fullest_first
from logitfit.terms.blocks import Blocks


def send_to_cards(blocks: Blocks, slot_of: Ints, layout: Layout) -> list[Shard]:
    """The cards take turns. While one thread's tile is on its way, the others fill theirs."""
    pieces, staging = list(_pieces(blocks, layout)), _Staging()

    def send(number: int) -> Shard:
        (rows, tile_rows), card = pieces[number], layout.devices[number % len(layout.devices)]
        own = blocks.take(slice(rows.start, rows.stop) if isinstance(rows, range) else rows)
        shard = build_shard(own, slot_of, replace(layout, tile_rows=tile_rows), staging.take)
        arrays = [layout.put(each, card) for each in (shard.dense, shard.slots, shard.values)]
        dense, slots, values = jax.block_until_ready(arrays)
        return replace(shard, device=card, rows=rows, dense=dense, slots=slots, values=values)

    return map_large(send, range(len(pieces)), blocks.cells)


def _pieces(blocks: Blocks, layout: Layout) -> Iterator[tuple[range | Ints, int]]:
    """The rows of each tile, and how many it has room for."""
    order = fullest_first(blocks) if blocks.sparse else range(blocks.rows)
    first, tile_rows = 0, layout.tile_rows
    while first < blocks.rows:
        if blocks.sparse:
            lines = layout.lines(blocks.sparse_lengths[order[first]])
            tile_rows = min(layout.tile_rows, card_tile_rows(layout.block_width, len(blocks.indexed) + lines))
        yield order[first : first + tile_rows], tile_rows
        first += tile_rows


class _Staging(threading.local):
    """Each thread fills the same memory again and again, since fresh pages cost more than the copy."""

    buffer = np.empty(0, np.uint8)

    def take(self, size: int, used: int) -> NDArray[np.uint8]:
        if len(self.buffer) < size:
            self.buffer = memory.zeroed(size, used)
        return self.buffer[:size]
