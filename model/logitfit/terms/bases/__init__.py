"""The ways in which a formula makes columns from one input."""
