"""The cross-entropy, exact at any margin. A row's label and weight travel as one number: +w or −w."""

import jax
import jax.numpy as jnp
from jax import Array

_SERIES_TERMS = 17


def _log1p_of_fraction(x: Array) -> Array:
    """log(1 + x) for x in [0, 1], to the last bit. XLA vectorises this series, but not its own log1p."""
    s = x / (2 + x)
    total = jnp.zeros_like(x)
    for k in reversed(range(_SERIES_TERMS)):
        total = total * (s * s) + 2 / (2 * k + 1)
    return s * total


@jax.custom_jvp
def _softplus(x: Array) -> Array:
    return jnp.maximum(x, 0) + _log1p_of_fraction(jnp.exp(-jnp.abs(x)))


@_softplus.defjvp
def _softplus_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # Differentiating the formula above would give the wrong slope at its kink, x = 0.
    (x,), (dx,) = primals, tangents
    small = jnp.exp(-jnp.abs(x))
    return _softplus(x), dx * jnp.where(x >= 0, 1, small) / (1 + small)


def cross_entropy(margins: Array, signed_weight: Array) -> Array:
    return jnp.abs(signed_weight) @ _softplus(jnp.where(signed_weight > 0, -margins, margins))


def curvature(margins: Array, signed_weight: Array) -> Array:
    """The second derivative of each row's loss: w·p·(1 − p)."""
    small = jnp.exp(-jnp.abs(margins))
    return jnp.abs(signed_weight) * small / (1 + small) ** 2
