"""A huge penalty that the best policy never pays does not spoil its average reward."""

import numpy as np
import pytest
from scipy import sparse

import offpac


def test_a_long_corridor_with_a_forbidding_penalty():
    size = 2100
    states = np.arange(size)

    def steps(way):
        targets = np.clip(np.append(states + way, states - way), 0, size - 1)
        return sparse.csr_array((np.repeat([7 / 8, 1 / 8], size), (np.tile(states, 2), targets)))

    rewards = np.zeros((size, 2))
    rewards[0], rewards[-1], rewards[size // 2, 0] = 0.3, 1.0, -1e12
    best = offpac.solve(offpac.MDP.from_arrays([steps(-1), steps(1)], rewards, average=True))
    assert best.values == pytest.approx(6 / 7, abs=1e-10)
    assert best.error_bound < 1e-8
