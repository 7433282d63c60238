"""The process that trains. Only this package may import JAX."""
