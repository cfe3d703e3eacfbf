"""Models from dense and sparse arrays."""
