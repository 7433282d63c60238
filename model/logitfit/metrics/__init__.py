"""Metrics, thresholds and drift. Nothing here imports JAX."""
