"""Training jobs: accepted here, run by a worker."""
