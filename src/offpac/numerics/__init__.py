"""Vectorisable exp and log, random streams and statistics."""
