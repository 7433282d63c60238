"""Names for versions, such as `production`, with their history."""
