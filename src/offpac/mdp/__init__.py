"""The validated, immutable model, the built-in problems, and one reader per format."""
