"""One tile inside a compiled pass, and its products with standardised coefficients."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from logitfit.engine.layout import AXIS
from logitfit.engine.tiles import Tiles

Carry = TypeVar("Carry")
_LANES, _MOST_TERMS_IN_LANES = 4, 4096


class Scaling(NamedTuple):
    """A term's standardised value is (value − centre) · factor. Padding has factor 0."""

    dense_terms: Array
    dense_centre: Array
    dense_factor: Array
    slab_centre: Array
    slab_factor: Array

    def margins_at(self, theta: Array) -> Callable[["Tile"], Array]:
        """The log-odds of any tile's rows."""
        dense, table = theta[self.dense_terms], theta * self.slab_factor
        # Centring the slabs would fill them in, so the intercept does it for them.
        intercept = theta[0] - table @ self.slab_centre
        return lambda tile: tile.fold_slabs(
            lambda total, terms, values: total + pick(table, terms) * values,
            dense @ tile.dense + intercept + tile.offset,
        )

    def slab_sums(self) -> Array:
        size = len(self.slab_factor)
        return jnp.zeros((_LANES if size <= _MOST_TERMS_IN_LANES else 1, size))

    def by_term(self, total: Array, dense: Array, slab: Array) -> Array:
        """Join the sums of r, r · dense part and r · slab entry into that of r · term, on the last axis."""
        joined = (slab - total[..., None] * self.slab_centre) * self.slab_factor
        return joined.at[..., self.dense_terms].add(dense).at[..., 0].set(total)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Data:
    tiles: Tiles
    signed_weight: Array
    offset: Array
    scaling: Scaling
    window: Array
    """The range of tiles to read on each device: start, stop and step."""
    mesh: Mesh | None = field(metadata={"static": True})


class Tile(NamedTuple):
    dense: Array
    """Standardised, a row for each column."""
    signed_weight: Array
    offset: Array
    depth: Array | None
    slab: Callable[[Array], tuple[Array, Array | float]]

    def fold_slabs(self, add: Callable[[Carry, Array, Any], Carry], start: Carry) -> Carry:
        if self.depth is None:
            return start
        result: Carry = lax.fori_loop(0, self.depth, lambda at, carry: add(carry, *self.slab(at)), start)
        return result

    def add_to_slabs(self, sums: Array, by_row: Array, power: int = 1) -> Array:
        """`sums` has a row for each lane, so that neighbours with one level do not wait for each other."""
        lanes = jnp.arange(len(by_row), dtype=jnp.int32) % sums.shape[0] * sums.shape[1]
        flat = self.fold_slabs(
            lambda flat, terms, values: add_at(flat, lanes + terms, by_row * values**power), sums.ravel()
        )
        return flat.reshape(sums.shape)


def pick(table: Array, index: Any) -> Array:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(sums: Array, index: Any, values: Array) -> Array:
    return sums.at[index].add(values, mode="promise_in_bounds", wrap_negative_indices=False)


def standardise(dense: Array, scaling: Scaling) -> Array:
    return (dense - scaling.dense_centre[:, None]) * scaling.dense_factor[:, None]


def load_tile(data: Data, index: Array) -> Tile:
    slabs = data.tiles.slabs

    def slab(at: Array) -> tuple[Array, Array | float]:
        assert slabs is not None
        at += slabs.starts[index]
        return slabs.terms[at], 1.0 if slabs.values is None else slabs.values[at].astype(float)

    depth = None if slabs is None else slabs.starts[index + 1] - slabs.starts[index]
    dense = standardise(data.tiles.dense[index], data.scaling)
    return Tile(dense, data.signed_weight[index], data.offset[index], depth, slab)


def on_each_device(work: Callable[[Data], Carry], data: Data, summed: bool = True) -> Carry:
    """Run `work` on each device's own tiles; add up the results, or else join them on their first axis."""
    if data.mesh is None:
        return work(data)
    own, shared = PartitionSpec(AXIS), PartitionSpec()
    split: Any = Data(own, own, own, shared, shared, data.mesh)  # type: ignore[arg-type]
    sharded = jax.shard_map(
        (lambda local: lax.psum(work(local), AXIS)) if summed else work,
        mesh=data.mesh,
        in_specs=(split,),
        out_specs=shared if summed else own,
        check_vma=False,
    )
    return sharded(data)


def sum_over_tiles(add: Callable[[Carry, Tile], Carry], zero: Carry, data: Data) -> Carry:
    """A tile that is read weighs for those that the window steps over."""

    def work(local: Data) -> Carry:
        first, last, step = local.window

        def add_next(count: Array, total: Carry) -> Carry:
            tile = load_tile(local, first + count * step)
            return add(total, tile._replace(signed_weight=tile.signed_weight * step))

        total: Carry = lax.fori_loop(0, -((first - last) // step), add_next, zero)
        return total

    return on_each_device(work, data)


def for_each_row(value: Callable[[Tile], Array], data: Data, tiles: int) -> Array:
    """A number for each row of a window of at most `tiles` tiles."""

    def work(local: Data) -> Array:
        first, last, _ = local.window
        values: Array = lax.fori_loop(
            first,
            last,
            lambda at, values: values.at[at - first].set(value(load_tile(local, at))),
            jnp.zeros((tiles, local.offset.shape[1])),
        )
        return values

    return on_each_device(work, data, summed=False)
