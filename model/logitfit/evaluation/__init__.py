"""Metrics, folds, thresholds and drift. Nothing here imports JAX."""
