"""Cassandra and npz files, built-in problems, and other people's published files."""

import importlib.util
import os
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offpac
from helpers import DATA, PUBLISHED, published, random_arrays

FULL = """# every form of entry
values: costs
start include: left 2
actions: stay move
states: left middle right  observations: 2
discount: 0.5
T: stay identity
T: move uniform
T: move : left 0 1 0
T: move : middle reset
T: * : right : * 0
T: * : right : left 1.0
O: * uniform
O: move : * 0.25 0.75
R: * : * : * : * 1
R: move : left : middle 4 8
R: stay : middle 0 0  2 2  0 0
R: stay : left : left : 1 5
"""


@pytest.fixture
def cassandra(tmp_path):
    def read(text, **options):
        (tmp_path / "model.pomdp").write_text(text)
        return offpac.load_mdp(tmp_path / "model.pomdp", **options)

    return read


def test_every_cassandra_form(cassandra):
    mdp = cassandra(FULL)
    P = [[[1, 0, 0], [0, 1, 0]], [[0, 1, 0], [0.5, 0, 0.5]], [[1, 0, 0], [1, 0, 0]]]
    labels = {"states": ["left", "middle", "right"], "actions": ["stay", "move"]}
    costs = np.array([[3, 7], [2, 1], [1, 1]])
    assert mdp == offpac.MDP.from_arrays(P, -costs, 0.5, start=[0.5, 0, 0.5], **labels)


TWO = "discount: 0.5\nstates: a b\nactions: 1\n{}\nT: 0\n0 1\n1 0\n"


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("", [0.5, 0.5]),
        ("start: uniform", [0.5, 0.5]),
        ("start: b", [0, 1]),
        ("start: 0", [1, 0]),
        ("start: 0 1", [0, 1]),
        ("start: a b", [0.5, 0.5]),
        ("start: 0.25 0.75", [0.25, 0.75]),
        ("start exclude: a", [0, 1]),
    ],
)
def test_cassandra_starts(cassandra, line, start):
    assert cassandra(TWO.format(line)).start.tolist() == start


@pytest.mark.parametrize(
    "entry", ["R: 0 : a : b 3", "R: 0 : a : * : * 3", "R: 0 : a 9 3", "R: 0\n9 3\n0 9"]
)
def test_cassandra_rewards_without_observations(cassandra, entry):
    assert cassandra(TWO.format(entry)).expected_reward.tolist() == [[3], [0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("states: 1000000000\nactions: 2", "line 1: states must be at most 10,000,000"),
        ("states: 1000000\nactions: 2\nT: * uniform", "line 3.*past the limit"),
        ("states: 2\nactions: 1\nT: 0 : 0 : 0 1", "no probabilities .* state 1"),
        ("dicount: 1", "line 1.*Did you mean 'discount'"),
        (TWO.format("T: 0 : c : a 1"), "line 4: Unknown state 'c'"),
        (TWO.format("T: 0 : a 1"), r"line 4: T needs 2 number"),
        (TWO.format("start: 0 0"), "line 4: start must be 2 probabilities"),
        (TWO.format("start: 1 1"), "line 4: start must be 2 probabilities"),
        (TWO.format("R: 0 : a : b - -3"), "line 4: R needs numbers here"),
        pytest.param(TWO.format("R: 0 : a : b " + "1" * 300_000 + "x"), "needs numbers", id="long"),
        (TWO.format("start: 0.5 0.4"), "line 4.*sum is 0.9"),
        (TWO.format("") + "T: 0 : a : a 0.5", "line 8: state 'a', action 0.*sum to 1.5"),
    ],
)
def test_cassandra_faults(cassandra, text, message):
    with pytest.raises(offpac.InputError, match=message):
        cassandra(text)


@pytest.mark.parametrize(
    "entries",
    [
        "T: go : a : a : 1.0\nR: go : a : a : -5",
        "T: go : a : a + 1\nR: go : a : a - 5",
        "T: go : a : a : + 1\nR: go : a : a : - 5",
        "T: go identity\nR: go : a : * : * : -5",
        "T: go identity\nR: go : a\n- 5",
        "observations: o\nT: go identity\nO: go : a : o : 1\nR: go : a : a : o : - 5",
        "observations: + -\nT: go identity\nO: go : a : - 1\nR: go : a : a : - -5",
        "observations: + -\nT: go identity\nO: go : a : + 1\nR: go : a : a : + - 5",
    ],
)
def test_cassandra_numbers_after_a_colon_or_apart_from_their_sign(cassandra, entries):
    mdp = cassandra("discount: + 0.5\nstates: a\nactions: go\n" + entries)
    assert offpac.solve(mdp).expected_return == pytest.approx(-10)


JUNK = [
    "",
    ":",
    "*",
    "-1",
    "1e999",
    "nan",
    "T:",
    "R:",
    "0",
    "3",
    "99999999999",
    "reset",
    "identity",
    "²",
    "\n",
]


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, 200), st.sampled_from(JUNK)), min_size=1, max_size=3))
def test_mutated_cassandra_gives_a_model_or_a_clean_error(cassandra, edits):
    words = FULL.replace("\n", " \n ").split(" ")
    for position, junk in edits:
        words[position % len(words)] = junk
    try:
        mdp = cassandra(" ".join(words))
    except offpac.InputError as error:
        assert "model.pomdp" in str(error) or "discount" in str(error)
    else:
        assert mdp.mask.all()


def test_other_peoples_npz(tmp_path):
    P, R, _, _ = random_arrays(0)
    np.savez(path := tmp_path / "theirs.npz", dyn=P.transpose(1, 0, 2), rew=R[..., 0], gamma=0.8)
    with pytest.raises(offpac.InputError, match="which of 'dyn', 'rew', 'gamma' is P"):
        offpac.load_mdp(path)
    mdp = offpac.load_mdp(path, keys={"P": "dyn", "R": "rew"}, layout="action,state,next")
    assert mdp == offpac.MDP.from_arrays(P, R[..., 0], 0.8)


def test_npz_is_never_unpickled_or_trusted_for_its_size(tmp_path):
    np.savez(path := tmp_path / "bad.npz", P=np.array([{}]), R=np.zeros(1))
    with pytest.raises(offpac.InputError, match="pickled"):
        offpac.load_mdp(path)
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("P.npy", "R.npy"):
            with archive.open(name, "w") as file:
                header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 4, 10**6)}
                np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(offpac.InputError, match="declares shape"):
        offpac.load_mdp(path)


@pytest.mark.parametrize("name", ["model-v1.csv", "model-v1.npz"])
def test_version_1_files_still_open(name):
    assert offpac.load_mdp(DATA / name) == offpac.load_mdp("aliased")


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_files(name):
    assert offpac.solve(published(name)).expected_return == pytest.approx(PUBLISHED[name][1], 1e-9)


@pytest.mark.skipif(not importlib.util.find_spec("icu_sepsis"), reason="needs the sepsis extra")
def test_icu_sepsis(cli):
    run = cli("solve icu-sepsis --policy clinicians --json")
    printed = run.json
    assert "warning" not in run.err
    assert printed["expected_return"] == pytest.approx(0.8751416996, abs=1e-9)
    assert printed["policy_return"] == pytest.approx(0.78184, abs=1e-5)


def test_gymnasium_objects_and_options():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    assert offpac.load_mdp(env) == offpac.load_mdp("gym:FrozenLake-v1,is_slippery=false")
    assert offpac.solve(offpac.load_mdp(env)).expected_return == pytest.approx(0.99**5)
    with pytest.raises(offpac.InputError, match="wrapper TransformReward"):
        offpac.load_mdp(gymnasium.wrappers.TransformReward(env, abs))


@pytest.mark.parametrize(
    ("name", "optimum"),
    [
        ("riverswim:discount=0.95", 6137.931464),
        ("deepsea:12,seed=3,discount=1", 0.99),
        ("four-rooms", 0.99**19),
        ("grid:S.#/.HG,hole=5,step=-1,discount=1", 3),
    ],
)
def test_built_in_optima(name, optimum):
    assert offpac.solve(offpac.load_mdp(name)).expected_return == pytest.approx(optimum)


def test_garnets_have_distinct_successors_and_follow_their_seed():
    mdp = offpac.load_mdp("garnet:6,successors=5,seed=1")
    assert (np.diff(mdp.next_state.reshape(-1, 5)) > 0).all()
    assert mdp == offpac.load_mdp("garnet", states=6, seed=1) != offpac.load_mdp("garnet:6")


def test_a_grid_gets_a_picture_whose_arrows_point_the_way(cli):
    Path("map.txt").write_text("s . g\r\n. # .\r\n")
    assert cli("solve grid:map.txt --out best").status == 0
    assert {"policy.png", "policy.pdf", "policy.csv", "values.csv"} < set(os.listdir("best"))
    mdp = offpac.load_mdp("gym:CliffWalking-v1")
    ax = offpac.plot_policy(mdp, offpac.solve(mdp).policy)
    (up,) = [arrows for arrows in ax.collections if (arrows.V < 0).all()]
    assert [0, 3] in up.get_offsets().tolist()
