"""Gymnasium environments: as a table where they have a true one, and otherwise live."""
