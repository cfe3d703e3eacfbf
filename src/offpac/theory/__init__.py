"""Assumptions, metrics, bounds, rate fits and generic stochastic approximation."""
