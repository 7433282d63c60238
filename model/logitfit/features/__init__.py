"""From a caller's rows to typed columns and a schema. Nothing here imports JAX."""
