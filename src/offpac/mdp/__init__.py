"""The validated, immutable model, its labels and policies, and the built-in problems."""
