"""Rounding that the printed digits explain is rescaled, and nothing else."""

import numpy as np
import pytest

import offpac
from offpac import MDP, InputError

pytestmark = pytest.mark.filterwarnings("error")


def chain(rows, dtype=float, **options):
    """A chain whose first rows are these. Any other state stays where it is."""
    P = np.eye(len(rows[0]), dtype=dtype)
    P[: len(rows)] = rows
    return MDP.from_arrays(P[:, None], np.ones(len(P)), 0.9, **options)


@pytest.mark.parametrize("dtype", [float, np.float32])
@pytest.mark.parametrize(("size", "places"), [(3, 3), (3, 4), (8, 3), (40, 4), (40, 5), (300, 6)])
def test_printed_matrices_are_rescaled(size, places, dtype):
    rows = np.random.default_rng(size).dirichlet(np.ones(size), size).round(places)
    rows[0] = round(1 / size, places)
    np.testing.assert_allclose(offpac.solve(chain(rows, dtype)).values, 10, rtol=1e-10)


@pytest.mark.parametrize(
    "rows",
    [
        [[0.3333, 0.3333, 0.3324]],
        [[0.3333, 0.3333, 0.3333], [0.5, 0.25, 0.249]],
        [[0.7, 0.2, 0.2]],
        [[0.9, 0.05, 0.04]],
        [[0.999, 0, 0]],
        [[1 / 3, 1 / 3, 1 / 3 - 1e-4]],
        [[0.001] * 900],
    ],
)
def test_other_sums_are_refused(rows):
    with pytest.raises(InputError, match="must sum to 1"):
        chain(rows)


def test_starts_and_policies_follow_the_same_rule():
    thirds = [0.3333] * 3
    np.testing.assert_allclose(chain([thirds], start=thirds).start, 1 / 3)
    assert offpac.evaluate("bernoulli-bandit", [thirds]).expected_return == pytest.approx(0.5)
    with pytest.raises(InputError, match="sum to 1"):
        offpac.evaluate("bernoulli-bandit", [[0.3333, 0.3333, 0.333]])
