"""Judging a stored version on new rows."""
