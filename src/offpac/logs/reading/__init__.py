"""Logged transitions, from a table to ordered steps."""
