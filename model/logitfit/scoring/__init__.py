"""Scores, intervals and explanations from a fitted equation. Nothing here imports JAX."""
