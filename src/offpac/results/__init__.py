"""Result types and the results folder's format."""
