"""Running algorithms with networks. These modules import JAX, so only a run imports them."""
