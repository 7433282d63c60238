"""Logistic regression on JAX. `logitfit.training.train` fits; `logitfit.scoring` needs only NumPy."""
