"""The records that a fit leaves, and the upgrade from each older format."""
