"""The rows inside a JSON request. They are too many for pydantic, so they are read here."""
