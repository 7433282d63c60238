"""Scoring rows with a stored version."""
