"""Long runs against real processes. Each is a command, and a short version of each is a test."""
