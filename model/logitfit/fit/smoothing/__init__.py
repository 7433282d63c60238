"""Fits with shrunken terms, and the choice of those terms under `auto` and `scorecard`."""
