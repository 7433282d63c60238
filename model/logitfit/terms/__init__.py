"""How inputs become the columns of a design, and what each adds to a margin."""
