"""Plain arrays and npz files: their layout, their zero rows, and arrays with no role."""

import numpy as np
import pytest
from scipy import sparse

import offpac
from offpac import MDP, InputError

pytestmark = pytest.mark.filterwarnings("error")
INF = np.inf
STAY_OR_GO = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
AXES = {
    "state,action,next": (0, 1, 2),
    "action,state,next": (1, 0, 2),
    "state,next,action": (0, 2, 1),
}


def optimum(*arguments, **options):
    return offpac.solve(MDP.from_arrays(*arguments, **options)).expected_return


def random_model(n_states, n_actions):
    random = np.random.default_rng(n_states)
    return random.dirichlet(np.ones(n_states), (n_states, n_actions)), random.random(
        (n_states, n_actions)
    )


def test_pymdptoolbox_small():
    P, R = [[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]], [[5, 10], [-1, 2]]
    with pytest.raises(InputError, match=r"several layouts.*'action,state,next'.*state a discount"):
        MDP.from_arrays(P, R)
    assert optimum(P, R, 0.9, "action,state,next", start=0) == pytest.approx(42.44186)


@pytest.mark.parametrize("size", [2, 3, 7])
@pytest.mark.parametrize(
    "form",
    [np.array, np.ndarray.tolist, tuple, sparse.coo_array, lambda P: [*map(sparse.csr_array, P)]],
)
def test_a_cube_needs_its_layout(size, form):
    P, R = random_model(size, size)
    with pytest.raises(InputError, match="several layouts"):
        MDP.from_arrays(form(P), R, 0.9)
    alike = (P + P.transpose(1, 0, 2)) / 2
    assert MDP.from_arrays(form(alike), R, 0.9) == MDP.from_arrays(
        alike, R, 0.9, "state,action,next"
    )
    last = form(P.transpose(0, 2, 1))  # whose rows sum to 1 in one layout only
    assert optimum(last, R, 0.9) == pytest.approx(optimum(P, R, 0.9, "state,action,next"))


@pytest.mark.parametrize("layout", AXES)
@pytest.mark.parametrize("shape", [(3, 2), (2, 5), (4, 1), (1, 3), (1, 1)])
def test_a_shape_that_fits_one_layout_needs_none(layout, shape):
    P, R = random_model(*shape)
    expected = MDP.from_arrays(P, R, 0.9, "state,action,next")
    assert MDP.from_arrays(P.transpose(AXES[layout]), R, 0.9) == expected


def test_a_stacked_matrix_has_each_states_actions_together_unless_the_layout_says():
    P, R = random_model(3, 2)
    stacked = sparse.vstack([sparse.csr_array(P[:, action]) for action in range(2)])
    mdp = MDP.from_arrays(P, R, 0.9)
    assert MDP.from_arrays(sparse.csr_array(P.reshape(6, 3)), R, 0.9) == mdp
    assert MDP.from_arrays(stacked, R, 0.9, "action,state,next") == MDP.from_arrays(P, R, 0.9)
    assert MDP.from_arrays(stacked.tocsr()[:3], R[:, 0], 0.9).n_actions == 1


def test_a_layout_is_not_ruled_out_by_a_question_about_it():
    P = np.eye(2)[[[0, 1], [0, 1]]]
    P[0, 1] = 0
    with pytest.raises(InputError, match=r"several layouts.*As 'action,state,next'.*zero row"):
        MDP.from_arrays(P, [[1, 0], [100, 1]], 0.9)


@pytest.mark.parametrize(
    ("P", "R"),
    [
        ([[[1], [0]]], [[1, 100]]),
        ([[[1]], [[0]]], [[1, 100]]),
        ([[[1], [0]]], [[[1], [100]]]),
        (sparse.csr_array([[1], [0]]), sparse.csr_array([[1, 100]])),
    ],
)
def test_a_zero_row_with_a_reward_must_end_or_be_masked(P, R):
    with pytest.raises(InputError, match=r"such as 100 for the action 1.*`terminated`.*`mask`"):
        MDP.from_arrays(P, R, 0.9)
    assert optimum(P, R, 0.9, terminated=[[False, True]]) == pytest.approx(100)
    assert optimum(P, R, 0.9, mask=[[True, False]]) == pytest.approx(10)


@pytest.mark.parametrize(
    ("P", "R", "options", "expected"),
    [
        ([[[1], [0]]], [[-1, 0]], {}, -10),
        ([[[1], [0]]], [[-1, -INF]], {}, -10),
        ([[[1], [0]]], [[-1, np.nan]], {}, -10),
        ([[[1], [0]]], [-1], {}, -10),
        ([[[1], [0]]], [[-1, 0]], {"terminated": [[0, 1]]}, 0),
        ([[[1], [0]]], [[-1, 0]], {"terminated": [1]}, -1),
        ([[[0, 1]], [[0, 0]]], [1, 0], {}, 1),
        ([[[0, 1]], [[0, 0]]], [0, 10], {"start": 0}, 9),
        ([[[0, 1]], [[0, 0]]], [[[0, 5]], [[0, 5]]], {}, 5),
        (sparse.csr_array([[0, 1], [0, 0]]), [0, 10], {"start": 0}, 9),
        ([[[0, 1]], [[0, 1]]], [-1, -5], {"mask": [1, 0]}, -1),
    ],
)
def test_zero_rows_that_leave_no_doubt(P, R, options, expected):
    assert optimum(P, R, 0.9, **options) == pytest.approx(expected)


def test_a_state_with_only_forbidden_actions_must_not_be_reached():
    arrays = STAY_OR_GO, [[-1, -1], [-INF, -INF]], 0.9, "state,action,next"
    with pytest.raises(InputError, match="The states 1 can be reached"):
        MDP.from_arrays(*arrays)
    with pytest.raises(InputError, match="The states 1 can be reached"):
        MDP.from_arrays([[[0, 1]], [[0, 0]]], [0, -INF], 0.9)
    with pytest.raises(InputError, match="The states 1 can be reached"):
        MDP.from_arrays(*arrays, start=1, mask=[[1, 0], [1, 1]])
    assert optimum(*arrays, mask=[[1, 0], [1, 1]]) == pytest.approx(-10)
    assert optimum(*arrays, mask=[[1, 1], [0, 0]]) == pytest.approx(-1)
    assert optimum(*arrays, terminated=[[0, 1], [0, 0]]) == pytest.approx(-1)


@pytest.mark.parametrize("seed", range(20))
def test_values_are_those_of_the_arrays_bellman_equation(seed):
    generator = np.random.default_rng(seed)
    P = np.eye(12)[generator.integers(12, size=(12, 3, 2))].mean(2)
    R, ends = generator.normal(size=(12, 3)), generator.random((12, 3)) < 0.2
    R[:, 1:][generator.random((12, 2)) < 0.3] = -INF
    P[ends], P[0], R[0] = 0, 0, 0
    values = np.zeros(12)
    for _ in range(100):
        values = (R + 0.5 * P @ values).max(1)
    found = offpac.solve(MDP.from_arrays(P, R, 0.5, terminated=ends)).values
    np.testing.assert_allclose(found, values, atol=1e-12)


@pytest.mark.parametrize("mask", [[[0, -INF]], [[0, -1e9]], [[1, np.nan]], [[0, INF]], [[0, 1e9]]])
def test_a_mask_must_be_flags(mask):
    for given in (mask, sparse.csr_array(mask)):
        with pytest.raises(InputError, match="mask must hold true and false"):
            MDP.from_arrays([[[1], [1]]], [[1, 5]], 0.5, mask=given)
    with pytest.raises(InputError, match="mask == 0"):
        offpac.Learner("kl", 1, 2, 0.5, mask=mask)


def test_masked_entries_are_unavailable():
    P, R = [[[1], [1]]], np.ma.array([[1, 5]], mask=[[0, 1]])
    for mdp in (
        MDP.from_arrays(P, R, 0.5),
        MDP.from_arrays(P, list(R), 0.5),
        MDP.from_arrays(P, R.data, 0.5, mask=R > 0),
    ):
        assert offpac.solve(mdp).expected_return == pytest.approx(2)


def npz(tmp_path, **arrays):
    np.savez(tmp_path / "theirs.npz", **{"P": [[[1.0]]], "R": [[1.0]]} | arrays)
    return tmp_path / "theirs.npz"


@pytest.mark.parametrize(
    ("key", "array"),
    [
        ("is_terminal_state", [True]),
        ("x", [[1]]),
        ("goal_states", [0]),
        ("ends", ["true"]),
        ("beta", 0.5),
        ("delay", [[2.5]]),
        ("settings", np.array([{}])),
    ],
)
def test_an_array_with_no_role_is_refused(key, array, tmp_path):
    path = npz(tmp_path, **{key: array})
    with pytest.raises(InputError, match=f"'{key}' have no role"):
        offpac.load_mdp(path, discount=0.9)
    for ignored in (key, [key]):
        mdp = offpac.load_mdp(path, discount=0.9, keys={"ignore": ignored})
        assert offpac.solve(mdp).expected_return == pytest.approx(10)


def test_notes_and_roles_in_an_npz(tmp_path):
    path = npz(tmp_path, about="A model", names=["a"], n_states=1, over=[1], gamma=0.9)
    mdp = offpac.load_mdp(path, keys={"terminated": "over"})
    assert offpac.solve(mdp).expected_return == pytest.approx(1)
    path = npz(
        tmp_path, P=STAY_OR_GO, R=[1, 2], states=["a", "b"], goal=["b"], layout="state,action,next"
    )
    with pytest.raises(InputError, match="'goal' have no role"):
        offpac.load_mdp(path, discount=0.9)
    assert offpac.load_mdp(path, discount=0.9, keys={"ignore": "goal"}).states == ("a", "b")


def test_one_refusal_lists_all_that_an_npz_leaves_open(cli, tmp_path):
    P, R = random_model(2, 2)
    path = npz(tmp_path, P=P, R=R, over=[0, 1], counts=[5, 7])
    refusal = " ".join(cli(f"solve {path}").err.split())
    assert all(part in refusal for part in ("'over', 'counts' have no", "layout=", "--discount"))
    said = "--key terminated=over --key ignore=counts --option layout=state,action,next"
    printed = cli(f"solve {path} {said} --discount 0.9 --json")
    assert printed.json["expected_return"] == pytest.approx(
        optimum(P, R, 0.9, "state,action,next", terminated=[0, 1])
    )
    assert "read P, R" in printed.err.replace("'over' as terminated, ", "")
    assert "R is one array" in cli(f"solve {path} --key R=R --key R=counts").err


@pytest.mark.parametrize("more", ["terminals", "next_observations", "t"])
def test_logged_steps_are_not_a_model(more, tmp_path):
    steps = dict.fromkeys(["observations", "actions", "rewards", more], np.arange(5))
    np.savez(tmp_path / "steps.npz", **steps)
    for source in (steps, tmp_path / "steps.npz"):
        with pytest.raises(InputError, match=r"logged steps.*`fit`.*MDP\.from_log"):
            offpac.load_mdp(source, discount=0.9)


def test_a_dict_of_outcomes_with_a_next_state_that_has_no_entry():
    P = {"working": {"run": [(1, "brokn", 0)]}, "broken": {"wait": [(1, "broken", -100)]}}
    with pytest.raises(InputError, match=r"'brokn'\. Is it 'broken'"):
        offpac.load_mdp(P, discount=0.5)
    assert offpac.load_mdp(P | {"brokn": {}}, discount=0.5).terminal.tolist() == [0, 0, 1]
    assert offpac.load_mdp({"a": {"go": [(1, "end", 1)]}}, discount=0.5).terminal.tolist() == [0, 1]
