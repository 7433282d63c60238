"""Immutable model versions."""
