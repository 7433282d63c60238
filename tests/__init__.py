"""A regular package, so that one named tests in a dependency cannot hide it."""
