"""The stored versions of models, and the cache that serves them."""
