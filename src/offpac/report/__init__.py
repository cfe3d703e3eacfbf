"""Statistics, plots and HTML."""
