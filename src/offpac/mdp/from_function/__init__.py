"""A model from a function of outcomes, by following it from the start."""
