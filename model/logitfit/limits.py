"""Limits of the methods themselves."""

# Beyond this many terms there is no Hessian, so no unpenalised fit and no standard errors.
MAX_HESSIAN_TERMS = 3000
