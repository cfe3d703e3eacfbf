"""Algorithms with networks. They can be made and described without JAX, which only runs them."""
