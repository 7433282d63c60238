"""Uploaded files, parsed once and kept for later jobs."""
