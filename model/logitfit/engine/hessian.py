"""The compiled pass that gives the Hessian, of every term or of a selection."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from logitfit.engine.loss import curvature
from logitfit.engine.passes import GradientSums
from logitfit.engine.tile import Data, Scaling, Tile, add_at, pick, sum_over_tiles


class Selection(NamedTuple):
    """Some of the terms, numbered afresh."""

    dense_rows: Array
    renumbered: Array
    """Each term's new index, or 0 if it is left out."""
    scaling: Scaling

    def of(self, tile: Tile) -> Tile:
        def slab(at: Array) -> tuple[Array, Array | float]:
            terms, values = tile.slab(at)
            return pick(self.renumbered, terms), values

        return tile._replace(dense=pick(tile.dense, self.dense_rows), slab=slab)


class _HessianSums(NamedTuple):
    total: Array
    dense: Array
    dense_pairs: Array
    slab: Array
    slab_by_dense: Array
    slab_pairs: Array
    """Each pair once, and a slab with itself at half weight."""

    @staticmethod
    def zero(scaling: Scaling, has_slabs: bool) -> "_HessianSums":
        width, size = len(scaling.dense_factor), len(scaling.slab_factor)
        slabs = size if has_slabs else 0
        shapes = [(), (width,), (width, width), scaling.slab_sums().shape, (slabs, width), (slabs, slabs)]
        return _HessianSums(*map(jnp.zeros, shapes))

    def add(self, tile: Tile, weight: Array, dtype: Any) -> "_HessianSums":
        weighted = tile.dense * weight
        # HIGHEST keeps a GPU from rounding float32 products to TF32.
        pairs = jnp.einsum("ir,jr->ij", weighted.astype(dtype), tile.dense.astype(dtype), precision="highest")
        by_row = weighted.T
        return _HessianSums(
            self.total + weight.sum(),
            self.dense + tile.dense @ weight,
            self.dense_pairs + pairs,
            tile.add_to_slabs(self.slab, weight),
            tile.fold_slabs(
                lambda sums, terms, values: add_at(sums, terms, by_row * jnp.asarray(values)[..., None]),
                self.slab_by_dense,
            ),
            self.slab_pairs if tile.depth is None else _add_slab_pairs(self.slab_pairs, tile, weight),
        )

    def finish(self, scaling: Scaling) -> Array:
        size, terms, factor = len(scaling.slab_factor), scaling.dense_terms, scaling.slab_factor
        slab = self.slab.sum(axis=0)
        first_row = scaling.by_term(self.total, self.dense, slab)
        hessian = jnp.zeros((size, size))
        if len(self.slab_pairs):
            centre = scaling.slab_centre
            half = self.slab_pairs - jnp.outer(centre, slab - self.total * centre / 2)
            across = (self.slab_by_dense - jnp.outer(centre, self.dense)) * factor[:, None]
            half = (half * jnp.outer(factor, factor)).at[:, terms].add(across)
            hessian = half + half.T
        hessian = hessian.at[terms[:, None], terms].add(self.dense_pairs)
        return hessian.at[0].set(first_row).at[:, 0].set(first_row)


def _add_slab_pairs(sums: Array, tile: Tile, weight: Array) -> Array:
    def add_slab(at: Array, sums: Array) -> Array:
        terms, values = tile.slab(at)

        def add_pair(other: Array, sums: Array) -> Array:
            other_terms, other_values = tile.slab(other)
            products = weight * values * other_values * jnp.where(other == at, 0.5, 1)
            return add_at(sums, (terms, other_terms), products)

        return lax.fori_loop(0, at + 1, add_pair, sums)  # type: ignore[no-any-return]

    return lax.fori_loop(0, tile.depth, add_slab, sums)  # type: ignore[no-any-return]


@partial(jax.jit, static_argnames="dtype")
def derivatives(
    data: Data, theta: Array, selection: Selection | None = None, dtype: Any = jnp.float64
) -> tuple[Array, Array, Array]:
    """The loss, its gradient and its Hessian. A float32 Hessian is good enough to steer a solver."""
    scaling = data.scaling if selection is None else selection.scaling
    margins_of = data.scaling.margins_at(theta)

    def add(sums: tuple[GradientSums, _HessianSums], tile: Tile) -> tuple[GradientSums, _HessianSums]:
        margins = margins_of(tile)
        chosen = tile if selection is None else selection.of(tile)
        return sums[0].add(tile, margins), sums[1].add(chosen, curvature(margins, tile.signed_weight), dtype)

    zero = GradientSums.zero(data.scaling), _HessianSums.zero(scaling, data.tiles.slabs is not None)
    gradient, hessian = sum_over_tiles(add, zero, data)
    return *gradient.finish(data.scaling), hessian.finish(scaling)
