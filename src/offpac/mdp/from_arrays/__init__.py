"""Models from dense and sparse arrays, with or without labels."""
