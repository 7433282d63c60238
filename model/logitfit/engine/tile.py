"""One tile inside a compiled pass, and its products with standardised coefficients.

A pass knows a column by its slot: 0 is the intercept, then come the dense columns, and then all the others.
An entry in slot 0 is no entry.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

_STRIPS = 4
_LANES, _MOST_SLOTS_IN_LANES = 4, 4096
_CARD_LANES, _CARD_SLOTS_IN_ALL_LANES = 256, 1 << 22


class Tiles(NamedTuple):
    dense: Any
    slots: Any
    values: Any
    table: Any
    """For each tile to read: its number, its first line, the line after its last, and a row within it.

    Its last entry holds the three counts below, since each argument costs a call some microseconds.
    With no table, the arrays are one whole tile.
    """

    @property
    def is_whole(self) -> bool:
        return self.table is None

    @property
    def listed(self) -> Any:
        return 1 if self.is_whole else self.table[-1, 0]

    @property
    def blocks(self) -> Any:
        """Of a tile's dense part."""
        return 1 if self.is_whole else self.table[-1, 1]

    @property
    def indexed(self) -> Any:
        """How many of a tile's lines come from indexed blocks. They are first, and all their values are 1."""
        return len(self.slots) - len(self.values) if self.is_whole else self.table[-1, 2]


class Tile(NamedTuple):
    """In a whole one, all indexed lines count as one line, and so do all others: each is a stack of them."""

    rows: int
    blocks: Any
    columns: Callable[[Any], Iterable[Array]]
    """A block's raw values, a column at a time."""
    strips: Callable[[Any], list[Array]]
    """The same in equal runs of rows. XLA vectorises either cut only if it is made in the whole array."""
    depth: Any
    indexed: Any
    slots: Callable[[Any], Array]
    values: Callable[[Any], Array]
    """Of a line that is not indexed."""

    def fold_lines[Carry](self, add: Callable[[Carry, Array, Any], Carry], start: Carry) -> Carry:
        """`add` gets each line's slots and values."""
        carry = loop(self.indexed, lambda at, carry: add(carry, self.slots(at), 1.0), start)
        return loop(
            self.depth, lambda at, carry: add(carry, self.slots(at), self.values(at)), carry, self.indexed
        )


def loop[Carry](count: Any, body: Callable[[Any, Carry], Carry], start: Carry, first: Any = 0) -> Carry:
    """It is written out if its length is known while compiling."""
    if isinstance(count, int):
        return reduce(lambda carry, at: body(at, carry), range(first, count), start)
    result: Carry = lax.fori_loop(jnp.int32(first), count, body, start)
    return result


def item(array: Array, index: Array) -> Array:
    found: Array = lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)
    return found


def stretch(array: Array, start: Array, length: int) -> Array:
    return lax.dynamic_slice_in_dim(array, start, length, allow_negative_indices=False)


def put(array: Array, update: Array, *corner: Any) -> Array:
    updated: Array = lax.dynamic_update_slice(
        array, update, [jnp.int32(at) for at in corner], allow_negative_indices=False
    )
    return updated


def pick(table: Array, index: Any) -> Array:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(sums: Array, index: Any, values: Array) -> Array:
    return sums.at[index].add(values, mode="promise_in_bounds", wrap_negative_indices=False)


def load_tile(tiles: Tiles, place: Array) -> Tile:
    if tiles.is_whole:
        return _whole_tile(tiles)
    number, start, stop, _ = item(tiles.table, place)
    _, width, rows = tiles.dense.shape
    blocks, indexed, columns = tiles.blocks, tiles.indexed, tiles.dense.reshape(-1, rows)
    before, length = start - indexed * (number + 1), rows // _STRIPS

    def strips(at: Any) -> list[Array]:
        corners = ([number * blocks + at, jnp.int32(0), jnp.int32(row)] for row in range(0, rows, length))
        return [
            lax.dynamic_slice(tiles.dense, corner, (1, width, length), allow_negative_indices=False)[0]
            for corner in corners
        ]

    return Tile(
        rows,
        blocks,
        lambda at: (item(columns, (number * blocks + at) * width + i) for i in range(width)),
        strips,
        stop - start,
        indexed,
        lambda at: item(tiles.slots, start + at),
        lambda at: item(tiles.values, before + at).astype(float),
    )


def _whole_tile(tiles: Tiles) -> Tile:
    stacks = [stack for stack in jnp.split(tiles.slots, [tiles.indexed]) if len(stack)]
    return Tile(
        tiles.dense.shape[2],
        1,
        lambda _: tiles.dense[0],
        lambda _: [tiles.dense[0]],
        len(stacks),
        min(tiles.indexed, 1),
        lambda at: stacks[at],
        lambda _: tiles.values.astype(float),
    )


def gather_tile(tiles: Tiles, first: Array, rows: int) -> Tile:
    """A tile made of the single rows that the table lists from `first` on."""
    number, start, stop, within = stretch(tiles.table, first, rows).T
    # Padding, and the counts, may follow the last row.
    is_listed = first + jnp.arange(rows) < tiles.listed
    number, depth = number * is_listed, (stop - start) * is_listed
    blocks, indexed = tiles.blocks, tiles.indexed
    before = start - indexed * (number + 1)

    def block(at: Array) -> Array:
        return pick(tiles.dense, (number * blocks + at, slice(None), within)).T

    return Tile(
        rows,
        blocks,
        block,
        lambda at: [block(at)],
        depth.max(),
        indexed,
        lambda at: pick(tiles.slots, ((start + at) * (at < depth), within)) * (at < depth),
        lambda at: pick(tiles.values, ((before + at) * (at < depth), within)).astype(float),
    )


def fold_tiles[Carry](tiles: Tiles, add: Callable[[Carry, Tile, Array], Carry], start: Carry) -> Carry:
    """`add` also gets the tile's place among those that are read."""
    return loop(tiles.listed, lambda place, carry: add(carry, load_tile(tiles, place), place), start)


class Sums(NamedTuple):
    """Of a number for each row, and of its products with each slot's values."""

    total: Array
    """By place in the tile, since XLA adds vectors faster than it sums one."""
    dense: Array
    others: Array
    """In lanes, so that neighbouring rows with one level do not wait for each other. Not yet centred."""


def _squared_if(squared: Any, values: Any) -> Any:
    return values if squared is False else jnp.where(squared, values * values, values)


class Scaling:
    """A slot's standardised value is (value − centre) · factor. Padding has factor 0.

    Centring would fill a sparse column in, so there it is done to the sums. Under `squared`, which may be
    known only at run time, each product is of the values' squares.
    """

    def __init__(self, tiles: Tiles, centre_and_factor: Array, squared: Any = False) -> None:
        self.centre, self.factor = centre_and_factor
        self.size, self.width, self.squared = len(self.factor), tiles.dense.shape[1], squared
        is_entry = jnp.arange(self.size) > tiles.blocks * self.width
        self.entry_factor = _squared_if(squared, jnp.where(is_entry, self.factor, 0))
        self.is_whole, self.lanes = tiles.is_whole, _LANES if self.size <= _MOST_SLOTS_IN_LANES else 1
        if tiles.is_whole and len(tiles.slots):
            self.lanes = max(1, min(_CARD_LANES, _CARD_SLOTS_IN_ALL_LANES // self.size))

    def _of_block(self, by_slot: Array, at: Any) -> Array:
        return stretch(by_slot, 1 + at * self.width, self.width)

    def _standardised(self, raw: Array, at: Any) -> Any:
        centre, factor = (self._of_block(each, at)[:, None] for each in (self.centre, self.factor))
        return _squared_if(self.squared, (raw - centre) * factor)

    def times(self, theta: Array) -> Callable[[Tile], Array]:
        """Gives any tile's rows times theta. Entries that are squared are not centred."""
        table = theta * self.entry_factor
        intercept = theta[0] - jnp.where(self.squared, 0, table @ self.centre)

        def add_line(total: Array, slots: Array, values: Any) -> Array:
            found: Array = pick(table, slots) * _squared_if(self.squared, values)
            return total + (found.sum(axis=0) if self.is_whole else found)

        def product(tile: Tile) -> Array:
            def add_block(at: Array, total: Array) -> Array:
                # Written out, this is one vectorised loop that copies nothing.
                centre, factor, own = (self._of_block(each, at) for each in (self.centre, self.factor, theta))
                for i, raw in enumerate(tile.columns(at)):
                    total += _squared_if(self.squared, (raw - centre[i]) * factor[i]) * own[i]
                return total

            if self.is_whole:
                weighted = self._of_block(theta, 0)[:, None] * self._standardised(tile.strips(0)[0], 0)
                dense: Array = intercept + weighted.sum(axis=0)
            else:
                dense = loop(tile.blocks, add_block, jnp.full(tile.rows, intercept))
            return tile.fold_lines(add_line, dense)

        return product

    def zero(self, rows: int) -> Sums:
        return Sums(jnp.zeros(rows), jnp.zeros(self.size), jnp.zeros(self.lanes * self.size))

    def add(self, sums: Sums, tile: Tile, by_row: Array) -> Sums:
        def add_block(at: Any, dense: Array) -> Array:
            strips = tile.strips(at)
            pairs = zip(strips, by_row.reshape(len(strips), -1), strict=True)
            folded: Any = sum(self._standardised(raw, at) * numbers for raw, numbers in pairs)
            # On a CPU, a product with ones is the quickest sum.
            found = folded.sum(axis=1) if self.is_whole else folded @ jnp.ones(folded.shape[1])
            return put(dense, self._of_block(dense, at) + found, 1 + at * self.width)

        def add_line(others: Array, slots: Array, values: Any) -> Array:
            if self.squared is not False:
                # (v − c)² is v·(v − 2c), and the c² that `finish` adds for every row.
                values *= jnp.where(self.squared, values - 2 * pick(self.centre, slots), 1)
            return add_at(others, lanes + slots, by_row * values)

        lanes = jnp.arange(tile.rows, dtype=jnp.int32) % self.lanes * self.size
        dense = loop(tile.blocks, add_block, sums.dense)
        return Sums(sums.total + by_row, dense, tile.fold_lines(add_line, sums.others))

    def finish(self, sums: Sums) -> Array:
        """By slot."""
        others, total = sums.others.reshape(self.lanes, -1).sum(axis=0), sums.total.sum()
        centred = (others + total * _squared_if(self.squared, -self.centre)) * self.entry_factor
        by_slot: Array = jnp.where(self.entry_factor == 0, sums.dense, centred)
        return by_slot.at[0].set(total)
