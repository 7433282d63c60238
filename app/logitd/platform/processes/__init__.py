"""The service's processes, and the memory that they share."""
