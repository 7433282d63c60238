"""A model, with its encoding, for scoring elsewhere."""
