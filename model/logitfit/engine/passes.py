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
    scratch: Array,
    *,
    family: Family,
) -> tuple[Array, Array, Array]:
    """The loss, its gradient, and each row's weight in the Hessian, which is written over `scratch`."""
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

    loss, sums, curvature = fold_tiles(tiles, add, (jnp.zeros(rows), columns.zero(rows), scratch))
    return loss.sum(), columns.finish(sums), curvature


@Program
def column_sums(tiles: Tiles, scaling: Array, weight: Array, *, power: int) -> Array:
    """The weighted sum of each slot's values, raised to this power."""
    columns = Scaling(tiles, scaling)
    sums = fold_tiles(
        tiles,
        lambda sums, tile, place: columns.add(sums, tile, item(weight, place), power),
        columns.zero(weight.shape[1]),
    )
    return columns.finish(sums, power)


@Program
def products(tiles: Tiles, scaling: Array, theta: Array, *, power: int) -> Array:
    """Each row, raised to this power, times theta."""
    times, zeros = (
        Scaling(tiles, scaling).times(theta, power),
        jnp.zeros((len(tiles.table) - 1, tiles.dense.shape[2])),
    )
    return fold_tiles(tiles, lambda found, tile, place: put(found, times(tile)[None], place, 0), zeros)
