"""Logs: from a table to transitions, and from those to advice."""
