"""The compiled passes over the data. Each reads memory once, and uses a tile while it is in cache."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from logitfit.engine.loss import cross_entropy, curvature
from logitfit.engine.tile import Data, Scaling, Tile, add_at, for_each_row, pick, sum_over_tiles

_DiagonalSums = tuple[Array, Array, Array, Array]


class GradientSums(NamedTuple):
    loss: Array
    total: Array
    dense: Array
    slab: Array

    @staticmethod
    def zero(scaling: Scaling) -> "GradientSums":
        dense, slab = jnp.zeros_like(scaling.dense_factor), scaling.slab_sums()
        return GradientSums(jnp.zeros(()), jnp.zeros(()), dense, slab)

    def add(self, tile: Tile, margins: Array) -> "GradientSums":
        loss, residuals = jax.value_and_grad(cross_entropy)(margins, tile.signed_weight)
        return GradientSums(
            self.loss + loss,
            self.total + residuals.sum(),
            self.dense + tile.dense @ residuals,
            tile.add_to_slabs(self.slab, residuals),
        )

    def finish(self, scaling: Scaling) -> tuple[Array, Array]:
        return self.loss, scaling.by_term(self.total, self.dense, self.slab.sum(axis=0))


@jax.jit
def loss_and_gradient(data: Data, theta: Array) -> tuple[Array, Array]:
    margins = data.scaling.margins_at(theta)
    sums = sum_over_tiles(
        lambda sums, tile: sums.add(tile, margins(tile)), GradientSums.zero(data.scaling), data
    )
    return sums.finish(data.scaling)


@jax.jit
def hessian_diagonal(data: Data, theta: Array | None) -> Array:
    scaling, margins = data.scaling, None if theta is None else data.scaling.margins_at(theta)
    is_binary = data.tiles.slabs is None or data.tiles.slabs.values is None

    def add(sums: _DiagonalSums, tile: Tile) -> _DiagonalSums:
        total, dense_squares, slab, slab_squares = sums
        weight = curvature(margins(tile), tile.signed_weight) if margins else jnp.abs(tile.signed_weight)
        return (
            total + weight.sum(),
            dense_squares + tile.dense**2 @ weight,
            tile.add_to_slabs(slab, weight),
            slab_squares if is_binary else tile.add_to_slabs(slab_squares, weight, power=2),
        )

    zero, centre = GradientSums.zero(scaling), scaling.slab_centre
    total, dense_squares, slab, slab_squares = sum_over_tiles(add, (*zero[1:], zero.slab), data)
    centred = ((slab if is_binary else slab_squares) - 2 * centre * slab).sum(axis=0) + centre**2 * total
    return (centred * scaling.slab_factor**2).at[scaling.dense_terms].add(dense_squares).at[0].set(total)


@partial(jax.jit, static_argnames="tiles")
def products(data: Data, theta: Array, tiles: int) -> Array:
    """Each row's terms times theta, with no offset."""
    margins = data.scaling.margins_at(theta)
    return for_each_row(lambda tile: margins(tile._replace(offset=jnp.zeros(()))), data, tiles)


@partial(jax.jit, static_argnames="tiles")
def squared_norms(data: Data, tiles: int) -> Array:
    """Of each standardised row, its slabs not centred."""
    factor, ones = data.scaling.slab_factor, jnp.ones_like(data.scaling.dense_factor)

    def norms(tile: Tile) -> Array:
        dense = ones @ tile.dense**2
        return tile.fold_slabs(
            lambda total, terms, values: total + (pick(factor, terms) * values) ** 2, dense
        )

    return for_each_row(norms, data, tiles)


@partial(jax.jit, static_argnames="tiles")
def quadratic_forms(data: Data, matrix: Array, tiles: int) -> Array:
    """x'Mx for each standardised row x."""
    scaling = data.scaling
    # Slabs stay uncentred, so their centres move into the intercept's row and column.
    lift = (
        jnp.diag(scaling.slab_factor).at[:, 0].set((-scaling.slab_centre * scaling.slab_factor).at[0].set(1))
    )
    across = matrix[scaling.dense_terms] @ lift
    within = lift.T @ matrix @ lift
    dense_block = matrix[scaling.dense_terms][:, scaling.dense_terms]
    across, constant, linear = across.T.at[0].set(0), across[:, 0], within[0].at[0].set(0)
    pairs = within.at[0].set(0).at[:, 0].set(0)

    def forms(tile: Tile) -> Array:
        def add(total: Array, terms: Array, values: Array) -> Array:
            inner = 2 * (pick(linear, terms) + (pick(across, terms).T * tile.dense).sum(axis=0))
            inner = tile.fold_slabs(
                lambda inner, others, by: inner + pick(pairs, (terms, others)) * by, inner
            )
            return total + values * inner

        dense = ((dense_block @ tile.dense + 2 * constant[:, None]) * tile.dense).sum(axis=0)
        return tile.fold_slabs(add, dense + within[0, 0])

    return for_each_row(forms, data, tiles)


@partial(jax.jit, static_argnames="groups")
def sums_by_group(data: Data, first: Array, groups: int) -> Array:
    """The sum of weight · row for `groups` groups from `first`. Each row's group stands in for its offset."""

    def add(sums: tuple[Array, Array, Array], tile: Tile) -> tuple[Array, Array, Array]:
        total, dense, slab = sums
        group = tile.offset.astype(jnp.int32) - first
        weight = jnp.where((group >= 0) & (group < groups), tile.signed_weight, 0)
        group = lax.clamp(jnp.int32(0), group, jnp.int32(groups - 1))
        slab = tile.fold_slabs(
            lambda slab, terms, values: add_at(slab, (group, terms), weight * values), slab
        )
        return add_at(total, group, weight), add_at(dense, group, (tile.dense * weight).T), slab

    widths = [(), data.scaling.dense_factor.shape, data.scaling.slab_factor.shape]
    total, dense, slab = (jnp.zeros((groups, *width)) for width in widths)
    return data.scaling.by_term(*sum_over_tiles(add, (total, dense, slab), data))
