"""X'WX of all columns or of some, from a compiled pass for each kind of pair of columns."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from logitfit.data import Floats, Ints
from logitfit.engine import memory
from logitfit.engine.design import Design
from logitfit.engine.layout import GRAM_SIDES, SLOT_CAPACITIES, graded, round_up
from logitfit.engine.programs import Program
from logitfit.engine.source import Part
from logitfit.engine.tile import Tile, Tiles, add_at, fold_tiles, item, loop, pick, put, stretch

ENTRY_SIDES = GRAM_SIDES[-6:]
LEAST_ROUGH_SIDE = 256
_GROUP = 8


class Chosen(NamedTuple):
    """Some columns, for a compiled pass."""

    places: Any
    """Of the dense ones within a tile. Its last entries are the two counts below, and one for `numbered`."""
    scaling: Any
    """The centres and factors of the dense ones, of which the first is the intercept."""

    @property
    def dense(self) -> Any:
        return self.places[-3]

    @property
    def others(self) -> Any:
        """How many there are, and one for the entries of columns that were not chosen."""
        return self.places[-2]

    def numbered(self, slots: Array, renumbered: Array) -> Array:
        """Each entry's place among the others, from 1, or 0 if it is not one of them."""
        # Where all are chosen, their slots follow this one. Otherwise it is negative.
        before = self.places[-1]
        found: Array = lax.cond(
            before < 0, lambda: pick(renumbered, slots), lambda: jnp.maximum(slots - before, 0)
        )
        return found


def dense_shape(side: int) -> tuple[int, ...]:
    """A matrix in square panels. Narrow ones multiply more slowly, and wide ones hold more padding."""
    width = side if side <= 64 else side // 2 if side <= 128 else min(side // 4, 256)
    return side // width, side // width, width, width


def mixed_shape(side: int) -> tuple[int, ...]:
    return side * side // _GROUP, _GROUP


def _panel(tiles: Tiles, chosen: Chosen, place: Array, first: Any, width: int) -> Array:
    start = 0 if tiles.is_whole else item(tiles.table, place)[0] * tiles.blocks * tiles.dense.shape[1]
    raw = pick(tiles.dense.reshape(-1, tiles.dense.shape[2]), start + stretch(chosen.places, first, width))
    centre, factor = (stretch(each, first, width)[:, None] for each in chosen.scaling)
    is_intercept: Array = first + jnp.arange(width) == 0
    return (raw - centre) * factor + is_intercept[:, None]


@Program
def dense_pairs(tiles: Tiles, weight: Array, chosen: Chosen, sums: Array, *, rough: bool) -> Array:
    """Only the panels on and below the diagonal. If `rough`, each tile's are multiplied in float32."""
    width = sums.shape[-1]

    def add(sums: Array, _: Tile, place: Array) -> Array:
        root = jnp.sqrt(item(weight, place))

        def panel(at: Any) -> Array:
            return (_panel(tiles, chosen, place, at * width, width) * root).astype(
                jnp.float32 if rough else float
            )

        def add_panels(i: Any, sums: Array) -> Array:
            def add_pair(j: Any, sums: Array, other: Array) -> Array:
                # This precision keeps a GPU from rounding float32 products to TF32.
                pairs = item(item(sums, i), j) + jnp.einsum("ir,jr->ij", own, other, precision="highest")
                return put(sums, pairs[None, None], i, j, 0, 0)

            own = panel(i)
            return loop(i, lambda j, sums: add_pair(j, sums, panel(j)), add_pair(i, sums, own))

        return add_panels(0, sums) if len(sums) == 1 else loop(-(-chosen.dense // width), add_panels, sums)

    return fold_tiles(tiles, add, sums)


@Program
def mixed_pairs(tiles: Tiles, weight: Array, chosen: Chosen, renumbered: Array, sums: Array) -> Array:
    """A row for each group of dense columns and each other column. Entries are not centred or scaled."""

    def add(sums: Array, tile: Tile, place: Array) -> Array:
        def add_group(group: Array, sums: Array) -> Array:
            def add_line(sums: Array, slots: Array, values: Any) -> Array:
                rows = group * chosen.others + chosen.numbered(slots, renumbered)
                return add_at(sums, rows, by_row * jnp.asarray(values)[..., None])

            by_row = (_panel(tiles, chosen, place, group * _GROUP, _GROUP) * item(weight, place)).T
            return tile.fold_lines(add_line, sums)

        return loop(-(-chosen.dense // _GROUP), add_group, sums)

    return fold_tiles(tiles, add, sums)


@Program
def entry_pairs(tiles: Tiles, weight: Array, chosen: Chosen, renumbered: Array, sums: Array) -> Array:
    """Each pair of lines once, and a line with itself at half weight."""

    def add(sums: Array, tile: Tile, place: Array) -> Array:
        def add_line(carry: tuple[Array, Any], slots: Array, values: Any) -> tuple[Array, Any]:
            def add_pairs(sums: Array, others: Array, other_values: Any) -> Array:
                return add_at(sums, starts + chosen.numbered(others, renumbered), weighted * other_values)

            (sums, at), own = carry, chosen.numbered(slots, renumbered)
            starts, weighted = own * chosen.others, item(weight, place) * values
            if tiles.is_whole:  # Each line of this stack meets each line of any.
                starts, weighted = starts[:, None], jnp.broadcast_to(weighted, own.shape)[:, None]
            sums = add_at(sums, starts + own, weighted * values / 2)
            before = min(at, tile.indexed) if tiles.is_whole else jnp.minimum(at, tile.indexed)
            return tile._replace(depth=at, indexed=before).fold_lines(add_pairs, sums), at + 1

        return tile.fold_lines(add_line, (sums, 0 if tiles.is_whole else jnp.int32(0)))[0]

    return fold_tiles(tiles, add, sums)


class Gram:
    """Runs those passes for `columns`, which are sorted and start with the intercept."""

    def __init__(self, design: Design, columns: Ints) -> None:
        is_dense = design.blocks.is_dense[columns]
        dense, others = columns[is_dense], columns[~is_dense]
        self._dense, self._others = len(dense), len(others)
        self._order = (
            None if is_dense[: len(dense)].all() else np.argsort(np.argsort(~is_dense, kind="stable"))
        )
        self._centre, self._factor = design.centre[others], design.factor[others]
        side = graded(len(dense), GRAM_SIDES) if design.layout.on_cpu else round_up(len(dense))
        self._shapes = [dense_shape(side) if design.layout.on_cpu else (1, 1, side, side)]
        self.can_be_rough = side >= LEAST_ROUGH_SIDE
        capacity = graded(side, GRAM_SIDES[-1:])
        self.chosen = Chosen(memory.aligned((capacity + 3,), np.int32), memory.aligned((2, capacity), float))
        self.chosen.places[1 : len(dense)] = design.slots[dense[1:]] - 1
        before = design.dense_width if len(columns) == design.size else -1
        self.chosen.places[-3:] = len(dense), len(others) + 1, before
        self.chosen.scaling[:, 1 : len(dense)] = design.centre[dense[1:]], design.factor[dense[1:]]
        if len(others):
            slots = max(design.capacity, SLOT_CAPACITIES[-1] * design.layout.on_cpu)
            self.renumbered = memory.zeroed(4 * slots, 0).view(np.int32)
            if before < 0:
                self.renumbered[design.slots[others]] = np.arange(1, len(others) + 1)
            mixed = graded(math.sqrt((len(others) + 1) * -(-len(dense) // _GROUP) * _GROUP), ENTRY_SIDES)
            self._shapes += [mixed_shape(mixed), (graded(len(others) + 1, ENTRY_SIDES) ** 2,)]

    def zeros(self) -> dict[int, list[Any]]:
        """The running sums of each thread."""
        return defaultdict(lambda: [memory.aligned(shape, float) for shape in self._shapes])

    def add(self, by_thread: dict[int, list[Any]], part: Part, weight: Any, rough: bool = False) -> None:
        sums = by_thread[part.thread]
        sums[0] = part.run(dense_pairs, weight, self.chosen, sums[0], rough=rough)
        if self._others:
            sums[1] = part.run(mixed_pairs, weight, self.chosen, self.renumbered, sums[1])
            sums[2] = part.run(entry_pairs, weight, self.chosen, self.renumbered, sums[2])

    def finish(self, by_thread: dict[int, list[Any]]) -> Floats:
        def total(index: int, *used: int) -> Floats:
            first, *rest = (
                np.asarray(by_thread[thread][index])[*map(slice, used)] for thread in sorted(by_thread)
            )
            found: Floats = sum(rest, first)
            return found

        count, others, width = self._dense, self._others + 1, self._shapes[0][-1]
        panels, groups = -(-count // width), -(-count // _GROUP)
        dense = total(0, panels, panels).swapaxes(1, 2).reshape(panels * width, -1)[:count, :count]
        dense = dense.copy() if panels == 1 else np.where(np.tri(count, dtype=bool), dense, dense.T)
        if not self._others:
            return dense
        mixed = (
            total(1, groups * others)
            .reshape(groups, others, -1)
            .swapaxes(0, 1)
            .reshape(others, -1)[1:, :count]
        )
        centre, factor = self._centre, self._factor
        half = np.outer(centre, dense[0, 0] * centre / 2 - mixed[:, 0])
        half += total(2, others * others).reshape(others, others)[1:, 1:]
        half *= factor
        half *= factor[:, None]
        whole = np.empty((count + self._others,) * 2)
        whole[:count, :count], whole[count:, :count] = (
            dense,
            (mixed - np.outer(centre, dense[0])) * factor[:, None],
        )
        whole[:count, count:] = whole[count:, :count].T
        np.add(half, half.T, out=whole[count:, count:])
        return whole if self._order is None else whole.take(self._order, axis=0).take(self._order, axis=1)
