"""R's notation for a model, from its text to its terms. It is parsed, and never run."""
