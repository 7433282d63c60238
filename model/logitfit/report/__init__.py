"""A model's report: one HTML page with no scripts and no outside resources."""
