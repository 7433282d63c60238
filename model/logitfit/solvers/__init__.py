"""Minimisers of the loss plus the penalty, in standardised units."""
