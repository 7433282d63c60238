"""One tile inside a compiled pass, and its products with standardised coefficients.

A pass knows a column by its slot: 0 is the intercept, then come the dense columns, and then all the others.
An entry in slot 0 is no entry.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array, lax

from logitfit.base.sizes import BLOCK_WIDTH

Carry = TypeVar("Carry")
_LANES, _MOST_SLOTS_IN_LANES = 4, 4096


class Tiles(NamedTuple):
    dense: Any
    slots: Any
    values: Any
    table: Any
    """For each tile to read: its number, its first line, the line after its last, and a row within it.

    The last entry has the counts: of tiles to read, and of a tile's dense blocks and indexed lines.
    """


class Tile(NamedTuple):
    rows: int
    blocks: Array
    block: Callable[[Array], Array]
    """Its raw values, a line for each column."""
    columns: Callable[[Array], Iterable[Array]]
    """The same, one by one, which XLA does not vectorise if they are cut from the block."""
    depth: Array
    indexed: Array
    """How many of its lines come from indexed blocks. They are first, and all their values are 1."""
    slots: Callable[[Array], Array]
    values: Callable[[Array], Array]
    """Of one of the other lines."""

    def fold_lines(self, add: Callable[[Carry, Array, Any], Carry], start: Carry) -> Carry:
        """`add` gets each line's slots and values."""
        carry = loop(self.indexed, lambda at, carry: add(carry, self.slots(at), 1.0), start)
        return loop(
            self.depth, lambda at, carry: add(carry, self.slots(at), self.values(at)), carry, self.indexed
        )


def loop(count: Any, body: Callable[[Array, Carry], Carry], start: Carry, first: Any = 0) -> Carry:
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
    (number, start, stop, _), (_, blocks, indexed, _) = item(tiles.table, place), tiles.table[-1]
    before, (_, width, rows) = start - indexed * (number + 1), tiles.dense.shape
    columns = tiles.dense.reshape(-1, rows)
    return Tile(
        rows,
        blocks,
        lambda at: item(tiles.dense, number * blocks + at),
        lambda at: (item(columns, (number * blocks + at) * width + i) for i in range(width)),
        stop - start,
        indexed,
        lambda at: item(tiles.slots, start + at),
        lambda at: item(tiles.values, before + at).astype(float),
    )


def gather_tile(tiles: Tiles, first: Array, rows: int) -> Tile:
    """A tile made of the single rows that the table lists from `first` on."""
    (number, start, stop, within), (count, blocks, indexed, _) = (
        stretch(tiles.table, first, rows).T,
        tiles.table[-1],
    )
    # Padding, and the counts, may follow the last row.
    is_listed = first + jnp.arange(rows) < count
    number, depth, before = number * is_listed, (stop - start) * is_listed, start - indexed * (number + 1)

    def block(at: Array) -> Array:
        return pick(tiles.dense, (number * blocks + at, slice(None), within)).T

    return Tile(
        rows,
        blocks,
        block,
        block,
        depth.max(),
        indexed,
        lambda at: pick(tiles.slots, ((start + at) * (at < depth), within)) * (at < depth),
        lambda at: pick(tiles.values, ((before + at) * (at < depth), within)).astype(float),
    )


def fold_tiles(tiles: Tiles, add: Callable[[Carry, Tile, Array], Carry], start: Carry) -> Carry:
    """`add` also gets the tile's place among those that are read."""
    return loop(tiles.table[-1, 0], lambda place, carry: add(carry, load_tile(tiles, place), place), start)


class Sums(NamedTuple):
    """Of a number for each row, and of its products with each slot's values."""

    total: Array
    """By place in the tile, since XLA adds vectors faster than it sums one."""
    dense: Array
    others: Array
    """In lanes, so that neighbouring rows with one level do not wait for each other. Not yet centred."""


class Scaling:
    """A slot's standardised value is (value − centre) · factor. Padding has factor 0.

    Centring would fill a sparse column in, so there it is done to the sums.
    """

    def __init__(self, tiles: Tiles, centre_and_factor: Array) -> None:
        (self.centre, self.factor), self.width = centre_and_factor, tiles.dense.shape[1]
        self.size = len(self.factor)
        self.entry_factor = jnp.where(jnp.arange(self.size) > tiles.table[-1, 1] * self.width, self.factor, 0)
        self.lanes = _LANES if self.size <= _MOST_SLOTS_IN_LANES else 1

    def _of_block(self, by_slot: Array, at: Any) -> Array:
        return stretch(by_slot, 1 + at * self.width, self.width)

    def _standardised(self, tile: Tile, at: Any) -> Array:
        return (tile.block(at) - self._of_block(self.centre, at)[:, None]) * self._of_block(self.factor, at)[
            :, None
        ]

    def times(self, theta: Array, power: int = 1) -> Callable[[Tile], Array]:
        """Gives any tile's rows times theta. Under a power of 2, only dense columns are centred."""
        table = theta * self.entry_factor**power
        intercept = theta[0] - table @ self.centre if power == 1 else theta[0]

        def product(tile: Tile) -> Array:
            def add_block(at: Array, total: Array) -> Array:
                # Written out, this is one vectorised loop that copies nothing.
                centre, factor, own = (self._of_block(each, at) for each in (self.centre, self.factor, theta))
                columns = enumerate(tile.columns(at))
                return sum((((raw - centre[i]) * factor[i]) ** power * own[i] for i, raw in columns), total)

            if self.width > BLOCK_WIDTH:
                dense = intercept + (
                    self._of_block(theta, 0)[:, None] * self._standardised(tile, 0) ** power
                ).sum(0)
            else:
                dense = loop(tile.blocks, add_block, jnp.full(tile.rows, intercept))
            return tile.fold_lines(
                lambda total, slots, values: total + pick(table, slots) * values**power, dense
            )

        return product

    def zero(self, rows: int) -> Sums:
        return Sums(jnp.zeros(rows), jnp.zeros(self.size), jnp.zeros(self.lanes * self.size))

    def add(self, sums: Sums, tile: Tile, by_row: Array, power: int = 1) -> Sums:
        def add_block(at: Any, dense: Array) -> Array:
            found = self._standardised(tile, at) ** power @ by_row
            return put(dense, self._of_block(dense, at) + found, 1 + at * self.width)

        def add_line(others: Array, slots: Array, values: Any) -> Array:
            # (v − c)² is v·(v − 2c), and the c² that `finish` adds for every row.
            found = values if power == 1 else values * (values - 2 * pick(self.centre, slots))
            return add_at(others, lanes + slots, by_row * found)

        lanes = jnp.arange(tile.rows, dtype=jnp.int32) % self.lanes * self.size
        others = tile.fold_lines(add_line, sums.others)
        dense = (
            add_block(0, sums.dense) if self.width > BLOCK_WIDTH else loop(tile.blocks, add_block, sums.dense)
        )
        return Sums(sums.total + by_row, dense, others)

    def finish(self, sums: Sums, power: int = 1) -> Array:
        """By slot, of the standardised values to the power that they were added with."""
        others, total = sums.others.reshape(self.lanes, -1).sum(axis=0), sums.total.sum()
        centred = (others + total * (-self.centre) ** power) * self.entry_factor**power
        return jnp.where(self.entry_factor == 0, sums.dense, centred).at[0].set(total)
