"""The compiled passes that give a vector. Each reads memory once, and uses a tile while it is in cache."""

import jax.numpy as jnp
from jax import Array

from logitfit.engine.programs import Program
from logitfit.engine.tile import Scaling, Sums, Tile, Tiles, fold_tiles, item, put
from logitfit.families.family import Family

_Gradient = tuple[Array, Sums, Array]


@Program
def gradient(
    tiles: Tiles,
    scaling: Array,
    y: Array,
    weight: Array,
    offset: Array,
    theta: Array,
    scratch: Array | None,
    *,
    family: Family,
) -> tuple[Array, Array, Array]:
    """The loss, its gradient, and each row's weight in the Hessian, which is written over any `scratch`."""
    columns = Scaling(tiles, scaling)
    times, rows = columns.times(theta), weight.shape[1]

    def add(carry: _Gradient, tile: Tile, place: Array) -> _Gradient:
        (loss, sums, curvature), labels, share = carry, item(y, place), item(weight, place)
        margins = times(tile) + item(offset, place)
        return (
            loss + share * family.loss(margins, labels),
            columns.add(sums, tile, share * family.slope(margins, labels)),
            put(curvature, (share * family.curvature(margins))[None], place, 0),
        )

    scratch = jnp.zeros_like(weight) if scratch is None else scratch
    loss, sums, curvature = fold_tiles(tiles, add, (jnp.zeros(rows), columns.zero(rows), scratch))
    return loss.sum(), columns.finish(sums), curvature


@Program
def column_sums(tiles: Tiles, scaling: Array, weight: Array, squared: Array) -> Array:
    """The weighted sum of each slot's values, or of their squares."""
    columns = Scaling(tiles, scaling, squared)

    def add(sums: Sums, tile: Tile, place: Array) -> Sums:
        return columns.add(sums, tile, item(weight, place))

    return columns.finish(fold_tiles(tiles, add, columns.zero(weight.shape[1])))


@Program
def products(tiles: Tiles, scaling: Array, theta: Array, squared: Array) -> Array:
    """Each row, or its squares, times theta."""
    times = Scaling(tiles, scaling, squared).times(theta)
    zeros = jnp.zeros((1 if tiles.is_whole else len(tiles.table) - 1, tiles.dense.shape[2]))
    return fold_tiles(tiles, lambda found, tile, place: put(found, times(tile)[None], place, 0), zeros)
