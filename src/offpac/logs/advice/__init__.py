"""Learning from a log."""
