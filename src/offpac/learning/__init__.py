"""Learning from a model, from single transitions, from an environment or from a log."""
