"""Where episodes start, and where they end."""

import json

import numpy as np
import pandas as pd
import pytest

import offpac
from offpac import MDP, InputError

ROWS = [("ill", "wait", "ill", 0.9, 1000), ("ill", "wait", "dead", 0.1, 1000)]
ROWS += [("dead", "wait", "dead", 1, 0)]
TABLE = pd.DataFrame(ROWS, columns=["state", "action", "next_state", "probability", "cost"])
P, R = [[[0.9, 0.1]], [[0, 1]]], [-1000, 0]
CASSANDRA = "values: cost\nstates: 2\nactions: 1\nT: 0\n.9 .1\n0 1\nR: 0 : 0 : * : * 1000\n"


def test_the_default_start_is_alike_in_every_format(tmp_path):
    np.savez(tmp_path / "m.npz", P=P, R=R)
    (tmp_path / "m.mdp").write_text(CASSANDRA)
    outcomes = {0: {0: [(0.9, 0, -1000), (0.1, 1, -1000)]}, 1: {0: [(1, 1, 0)]}}
    sources = TABLE, TABLE[:2], TABLE[::-1], tmp_path / "m.npz", tmp_path / "m.mdp", outcomes
    models = [offpac.load_mdp(source, discount=1) for source in sources]
    models += [MDP.from_arrays(P, R, 1, terminated=flags) for flags in (None, [0, 0], [0, 1])]
    for mdp in models:
        assert offpac.solve(mdp).expected_return == pytest.approx(-10_000)


def test_a_model_in_which_nothing_happens_starts_anywhere():
    assert MDP.from_arrays(np.eye(2)[:, None], [0, 0], 0.9).start.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_a_saved_start_is_kept_even_in_a_dead_state(suffix, tmp_path):
    MDP.from_arrays(P, R, 1, start=[0.5, 0.5]).save(tmp_path / f"m.{suffix}")
    assert offpac.solve(tmp_path / f"m.{suffix}").expected_return == pytest.approx(-5000)


@pytest.mark.parametrize(
    ("option", "words", "shares"),
    [
        ("", "state 'ill'", {"ill": 1}),
        ("--start ill=0.5,dead=0.5", "uniform over all 2 states", {"ill": 0.5, "dead": 0.5}),
        ("--start ill=0.2,dead=0.8", "'dead' with 0.8, 'ill' with 0.2", {"ill": 0.2, "dead": 0.8}),
    ],
)
def test_solve_names_the_start(option, words, shares, cli, tmp_path):
    TABLE.to_csv(tmp_path / "m.csv", index=False)
    command = f"solve {tmp_path / 'm.csv'} --discount 1 {option}"
    assert words in cli(f"{command} --out {tmp_path / 'out'}").out
    assert cli(f"{command} --json").json["start"] == shares
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8").replace("&#39;", "'")
    record = json.loads((tmp_path / "out" / "decision.json").read_text())
    assert words in page if option else record["start"] == "ill" and "<bdi>ill</bdi>" in page


@pytest.mark.parametrize("flags", [[0, 0], [[False], [False]], np.zeros((2, 1, 2))])
def test_flags_are_obeyed(flags, tmp_path):
    mdp = MDP.from_arrays([[[0, 1]], [[0, 1]]], [[1], [0]], 0.9, terminated=flags)
    assert not mdp.terminated.any() and not mdp.terminal.any()
    assert offpac.stationary_distribution(mdp, [0, 0]).tolist() == [0, 1]
    for name in ("m.npz", "m.csv"):
        mdp.save(tmp_path / name)
        assert offpac.load_mdp(tmp_path / name) == mdp


def test_flags_are_obeyed_in_every_format(tmp_path):
    np.savez(tmp_path / "m.npz", P=P, R=R, terminated=[False, False])
    outcomes = {0: {0: [(1, 1, 1, False)]}, 1: {0: [(1, 1, 0, False)]}}
    for source in (TABLE.assign(terminated=False), tmp_path / "m.npz", outcomes):
        mdp = offpac.load_mdp(source, discount=0.9)
        assert offpac.stationary_distribution(mdp, [0, 0]) == pytest.approx([0, 1])
    assert offpac.load_mdp(TABLE, discount=0.9).terminal.tolist() == [False, True]


@pytest.mark.parametrize("flags", [None, [0, 0], [0, 1]])
def test_a_state_that_absorbs_is_paid_its_final_value(flags):
    arrays = [[[0, 1]], [[0, 1]]], [1, 0]
    mdp = MDP.from_arrays(*arrays, terminated=flags, horizon=3, final_values=[0, 8])
    assert offpac.solve(mdp).expected_return == 9


@pytest.mark.parametrize(
    ("states", "start", "expected"),
    [
        ([(0, 1), (1, 0)], (0, 1), [1, 0]),
        ([(0, 1), (1, 0)], (np.int64(1), np.int64(0)), [0, 1]),
        ([(0, 1), (1, 0)], {(0, 1): 0.25, (1, 0): 0.75}, [0.25, 0.75]),
        ([(0, 1), (1, 0)], (0.25, 0.75), [0.25, 0.75]),
        ([("worn", 1), ("worn", 2)], ("worn", 2), [0, 1]),
        (["(worn, 1)", "(worn, 2)"], ("worn", 2), [0, 1]),
        (["a", "b"], (0, 1), [0, 1]),
        (["a", "b"], pd.Series([0, 1]), [0, 1]),
        (["a", "b"], pd.Series({"b": 1}), [0, 1]),
    ],
)
def test_forms_of_a_start(states, start, expected):
    assert MDP.from_arrays(P, R, 0.9, start=start, states=states).start.tolist() == expected


def test_a_tuple_that_is_no_state_is_refused_as_a_label():
    with pytest.raises(InputError, match="Unknown start state"):
        MDP.from_arrays(P, R, 0.9, start=("worn", 3), states=[("worn", 1), ("worn", 2)])
