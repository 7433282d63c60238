"""The logitd service: HTTP routes, durable jobs and storage around the `logitfit` library."""
