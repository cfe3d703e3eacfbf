import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import offpac
from offpac.errors import InputError
from offpac.mdp.observations import observations_of


def ring(states):
    P = np.roll(np.eye(len(states)), 1, axis=1)[:, None]
    return offpac.MDP.from_arrays(P, np.ones((len(states), 1)), 0.9, states=states)


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ([10, 30, 20], [[-1], [1], [0]]),
        (["(-2, 0.5)", "(2, 0.5)", "(1, 0.5)"], [[-1, 0], [1, 0], [0.5, 0]]),
        (["level-1", "level-2", "level-3"], [[-1], [0], [1]]),
        (["(1, True)", "(1, False)", "(2, True)"], [[-1, 1], [-1, -1], [1, 1]]),
    ],
)
def test_coordinates_are_the_scaled_numbers_in_the_labels(states, expected):
    assert observations_of(ring(states), "coordinates").tolist() == expected


def test_a_map_keeps_its_coordinates_in_each_period():
    plain = observations_of(offpac.load_mdp("gym:FrozenLake-v1"), "coordinates")
    assert plain[[0, 3, 12]].tolist() == [[-1, -1], [-1, 1], [1, -1]]
    timed = offpac.load_mdp("gym:FrozenLake-v1", horizon=3)
    for source in "coordinates", plain:
        rows = observations_of(timed, source).reshape(3, 16, 3)
        assert (rows[..., 1:] == plain).all() and (rows[..., 0].T == [-1, 0, 1]).all()


def test_random_rows_repeat_and_a_frame_is_lined_up():
    mdp = ring(["a", "b", "c"])
    first, again, other = (observations_of(mdp, f"random:4{s}") for s in ("", "", ",seed=1"))
    assert first.dtype == np.float32 and (first == again).all() and (first != other).all()
    frame = pd.DataFrame({"x": [3, 1, 2]}, index=["c", "a", "b"])
    for given in frame, frame.rename_axis("state").reset_index(), frame["x"]:
        assert observations_of(mdp, given).tolist() == [[1], [2], [3]]
    assert (observations_of(mdp, sparse.eye_array(3)) == observations_of(mdp, "one-hot")).all()


@pytest.mark.parametrize(
    ("states", "source", "message"),
    [
        (["a", "b"], "coordinates", "'a' has none.*one-hot"),
        (["a1", "b1"], "coordinates", "do not tell 'a1' from 'b1'"),
        (["1", "(1, 2)"], "coordinates", "has 1 while"),
        (["a", "b"], "onehot", "one-hot"),
        (["a", "b"], "random", "count"),
        (["a", "b"], np.ones((3, 2)), "each of the 2 states"),
        (["a", "b"], [[1], [np.nan]], "state 'b' has nan"),
    ],
)
def test_observations_that_cannot_be_made_are_refused(states, source, message):
    with pytest.raises(InputError, match=message):
        observations_of(ring(states), source)


def test_one_hot_rows_of_a_large_model_are_refused():
    with pytest.raises(InputError, match=r"40\.0 GB"):
        observations_of(offpac.load_mdp("chain:100000"), "one-hot")
