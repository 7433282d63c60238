"""Standard errors and tests."""
