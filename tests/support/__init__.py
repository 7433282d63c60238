"""Real services and servers for tests, benchmarks and drills."""
