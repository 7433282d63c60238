"""From a training set to estimates, with their checks, folds and standard errors."""
