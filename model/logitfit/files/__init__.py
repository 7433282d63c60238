"""From files to Arrow tables. Nothing here imports JAX."""
