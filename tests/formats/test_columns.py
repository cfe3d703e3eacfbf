"""Every column and row is accounted for: read rightly, warned of, or refused."""

import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offpac
from helpers import random_mdp
from offpac.cli.options import load as load_source
from offpac.cli.options import policy as policy_file

LOG = "state,action,reward,next_state"


@pytest.fixture
def read(tmp_path):
    """The values at discount 0.9, and the warnings, of a log or a model given by its lines."""

    def call(*lines, **options):
        (path := tmp_path / "t.csv").write_text("\n".join(lines), encoding="utf-8")
        load = offpac.load_mdp if ",probability" in lines[0] else offpac.MDP.from_log
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            mdp = load(path, discount=0.9, **options)
        values = dict(zip(mdp.states, offpac.solve(mdp).values.round(6), strict=True))
        return values, " ".join(str(warning.message) for warning in caught)

    return call


@pytest.mark.parametrize("name", ["terminals", "dones", "is_terminal", "Terminations", "done"])
def test_the_fields_names_for_an_end(read, name):
    expected = {"a": 10, "b": 10}, ""
    assert read(f"{LOG},{name}", "a,go,1,b,0", "b,go,10,a,1") == expected
    assert read(f"{LOG},probability,{name}", "a,go,1,b,1,0", "b,go,10,a,1,1") == expected


@pytest.mark.parametrize("name", ["truncated", "timeouts", "truncations", "TimeLimit.truncated"])
def test_done_beside_truncated_means_either(read, name):
    assert read(f"{LOG},done,{name}", "a,go,1,a,0,0", "a,go,1,a,1,1") == ({"a": 10}, "")
    assert read(f"{LOG},probability,done,{name}", "a,go,1,a,1,1,1") == ({"a": 10}, "")


def test_other_pairs_of_flags(read):
    rows = "a,go,1,a,0,0", "a,go,1,a,1,1"
    ending = {"a": round(1 / 0.55, 6)}
    assert read(f"{LOG},terminated,truncated", *rows) == (ending, "")
    assert read(f"{LOG},done,truncated", *rows, columns={"terminated": "done"}) == (ending, "")
    assert read(f"{LOG},done,truncated", *rows, columns={"done": "terminated"}) == (ending, "")
    assert read(f"{LOG},terminated,truncated", *rows, columns={"done": "terminated"})[0]["a"] == 10
    assert read(f"{LOG},done,truncated", "a,go,1,a,0,1", "a,go,1,a,1,0") == (ending, "")
    assert read(f"{LOG},is_terminal,is_last", "a,go,1,a,0,0", "a,go,1,a,0,1") == ({"a": 10}, "")
    assert (
        read(f"{LOG},done", *[row[:-2] for row in rows], columns={"ignore": "done"})[0]["a"] == 10
    )


@pytest.mark.parametrize(
    ("name", "cells", "meaning"),
    [
        ("game_over", "01", "an end flag"),
        ("EpisodeEnd", ("no", "yes"), "an end flag"),
        ("is_last", "01", "an end flag"),
        ("not_done", "10", "the opposite of an end flag"),
        ("masks", ("1.0", "0.0"), "the opposite of an end flag"),
        ("is_first", "10", "a mark of where episodes start"),
        ("step_type", "02", "a mark of where episodes start"),
        ("discount", "10", "a discount"),
        ("gamma", ("0.5", "0.5"), "a discount"),
        ("count", "15", "a weight or a count"),
        ("sample_weight", ("0.2", "1.8"), "a weight or a count"),
    ],
)
def test_an_ignored_column_that_may_matter_is_pointed_out(read, name, cells, meaning):
    lines = f"{LOG},{name}", f"a,go,1,b,{cells[0]}", f"b,go,10,a,{cells[1]}"
    assert f"{name!r} is ignored, but looks like {meaning}" in read(*lines)[1]
    assert read(*lines, columns={"ignore": name})[1] == ""


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("end_date", ("2024-01-01", "2024-01-02")),
        ("timeout", ("30", "60")),
        ("weight", "11"),
        ("discount", "10"),
        ("finished", "01"),
        ("not_done", "10"),
        ("done", ("by Ng", "by Li")),
        ("weekend", "10"),
        ("last_name", ("Ng", "Li")),
    ],
)
def test_a_harmless_column_is_not(read, name, cells):
    lines = f"{LOG},terminated,{name}", f"a,go,1,b,0,{cells[0]}", f"b,go,10,a,1,{cells[1]}"
    assert read(*lines) == ({"a": 10, "b": 10}, "")


def test_an_ignored_episode_or_next_state_is_pointed_out(read):
    lines = "t,state,action,reward,traj_id,next_obs", "0,a,x,1,7,a", "1,a,x,1,7,b", "2,a,x,1,8,a"
    told = read(*lines, ends="truncated")[1]
    assert "looks like an episode's id" in told and "looks like the next state" in told


@pytest.mark.parametrize("padding", ["b,go,0,1", "pad,none,0,1", "b,go,10,1", "b,go,,1"])
def test_padding_is_left_out(read, padding):
    head = "episode,t,state,action,reward,done", "0,0,a,go,1,0", "0,1,b,go,10,1"
    values, told = read(*head, f"0,3,{padding}", f"0,2,{padding}")
    assert values == {"a": 10, "b": 10}
    assert "line 5: 2 row(s) follow their episode's end. They are left out" in told


def test_rows_past_an_end_that_may_be_steps_are_kept(read):
    head = "episode,t,state,action,reward,done", "0,0,a,go,1,0", "0,1,b,go,10,1"
    assert "If they are padding" in read(*head, "0,2,0,0,0,0", "0,3,0,0,0,0")[1]
    assert "If they are padding" in read(f"{LOG},done", "a,go,1,b,0", "b,go,9,c,1", "c,go,0,c,1")[1]
    lives = "asset" + head[0][7:], *head[1:], "0,2,a,go,1,0", "0,3,b,go,0,1"
    assert read(*lives) == ({"a": 5.5, "b": 5}, "")
    clicks = head[0], "0,0,a,go,1,1", "0,1,a,go,0,1"
    assert read(*clicks) == ({"a": 0.5}, "")


def test_a_reset_row_is_pointed_out_and_can_be_left_out(read):
    lines = f"{LOG},terminated,truncated", "a,go,5,b,0,0", "b,go,0,b,0,1", "b,go,0,a,0,0"
    assert "line 4: after an episode's end" in read(*lines)[1]
    assert read(*lines, autoreset=True) == ({"a": 5, "b": 0}, "")
    assert read(*lines, autoreset=False)[1] == ""


def vector_log(count, mode):
    options = {"is_slippery": False, "max_episode_steps": 6}
    envs = gymnasium.make_vec(
        "FrozenLake-v1", count, "sync", vector_kwargs={"autoreset_mode": mode}, **options
    )
    state, rows, generator = envs.reset(seed=0)[0], [], np.random.default_rng(0)
    for _ in range(200):
        action = generator.integers(4, size=count)
        following, reward, ended, cut, _ = envs.step(action)
        rows += zip(state, action, reward, following, ended, cut, strict=True)
        state = following
    return pd.DataFrame(rows, columns=[*LOG.split(","), "terminations", "truncations"])


@pytest.mark.parametrize("count", [1, 3])
def test_real_vector_environments(count):
    with pytest.warns(offpac.OffpacWarning, match="resets in the same step"):
        offpac.MDP.from_log(vector_log(count, "SameStep"), 0.9)
    log = vector_log(count, "NextStep")
    with pytest.warns(offpac.OffpacWarning, match="autoreset=true"):
        assert np.diff(offpac.MDP.from_log(log, 0.9).offsets).max() > 1
    assert np.diff(offpac.MDP.from_log(log, 0.9, autoreset=True).offsets).max() == 1


@pytest.mark.parametrize("limit", [None, 1, 3, 20])
@pytest.mark.parametrize("source", ["chain:3", "riverswim", "gym:FrozenLake-v1", None])
def test_clean_logs_raise_no_alarm(source, limit, recwarn):
    mdp = offpac.load_mdp(source) if source else random_mdp(0, episodic=True)
    for seed, steps in enumerate([30, 100, 3000]):
        log = offpac.make_log(mdp, steps=steps, time_limit=limit, seed=seed)
        offpac.MDP.from_log(log, 0.9)
        offpac.MDP.from_log(log.drop(columns=["episode", "time"]), 0.9)
    assert [str(w.message) for w in recwarn if "have no rows" not in str(w.message)] == []


@pytest.mark.parametrize(
    "lines",
    [
        ("state,action,next_state,reward,note", "a,go,a,$1,200"),
        ("state,action,next_state,reward,note", "a,go,a,5,fine", "a,go,a,1,200"),
        ("state,action,next_state,reward,note", "a,go,a,5", "a,go,a,1,5"),
        ("state,action,next_state,reward,", "a,go,a,5,", "a,go,a,-1,200.50"),
        ("state,action,next_state,reward,miles", "a,go,a,$5,7", "a,go,a,$5", "a,go,a,$1,200"),
        ("state,action,next_state,probability,cost,reward_sd", "a,go,a,1,$1,200"),
        (f"{LOG},note", "a,go,€1,200,a"),
    ],
)
def test_a_number_split_by_its_comma_is_pointed_out(read, lines):
    assert f"line {len(lines)}: the " in read(*lines)[1]
    assert "is one number, it needs quotation marks" in read(*lines)[1]


def test_numbers_side_by_side_are_not(read):
    head = "state,action,next_state,reward,miles"
    assert read(head, "a,go,a,$1,200", "a,go,a,$1,1500") == ({"a": 10}, "")
    assert read(head, "a,go,a,1,200", "a,go,a,1,") == ({"a": 10}, "")
    assert read(LOG, "100,go,1,end", "end,go,1,100") == ({"100": 10, "end": 10}, "")


def test_rows_swallowed_by_a_quotation_mark_are_pointed_out(read):
    assert "line 2: a quoted cell runs on" in read(f"{LOG},note", 'a,x,1,a,"big', "a,x,9,a,")[1]
    assert read(f"{LOG},note", 'a,x,1,a,"two', 'lines, here"') == ({"a": 10}, "")


def test_a_spreadsheets_error_is_pointed_out(read):
    assert "line 3: the state '#N/A' is a spreadsheet's" in read(LOG, "a,x,1,a", "#N/A,x,1,a")[1]


@pytest.mark.parametrize("start", ["1" * 100_000, "1" + " " * 100_000, "(1" + " " * 100_000])
def test_a_huge_cell_is_refused(read, start):
    with pytest.raises(offpac.InputError, match=r"line 2: the reward .* is not a number"):
        read(LOG, f"a,go,{start}x,a")


GRID = "x,y,action,next_x,next_y,probability,reward\n0,0,go,0,1,1,1\n0,1,go,0,1.0,1,2\n"


def test_a_state_of_several_columns_on_the_command_line(cli):
    Path("m.csv").write_text(GRID)
    solve = "solve m.csv --discount 0.5 --column state=x --column state=y --json"
    printed = cli(solve, "--out", "best")
    assert printed.json["values"] == pytest.approx({"(0, 0)": 3, "(0, 1)": 4})
    assert "read 'x' + 'y' as state, action, 'next_x' + 'next_y' as next_state" in printed.err
    printed = cli(solve, "--policy", "best/policy.csv", "--start", "(0, 1)")
    assert printed.json["policy_return"] == pytest.approx(4)
    assert "but the next state is 'next_x'" in cli(solve, "--column", "next_state=next_x").err
    assert "is one column" in cli(solve, "--column", "reward=x", "--column", "reward=y").err


def test_a_policy_file_may_use_the_models_column_names(cli):
    Path("m.csv").write_text(GRID)
    columns = ["state=x", "state=y"]
    mdp = load_source("m.csv", 0.5, None, columns, None)
    for text in ("y,x,action\n0,0,go\n1,0,go", 'state,action\n"(0, 0)",go\n"(0, 1)",go'):
        Path("p.csv").write_text(text)
        assert policy_file("p.csv", mdp, columns).tolist() == [[1], [1]]
    Path("p.csv").write_text("x,y,job\n0,0,go")
    with pytest.raises(offpac.InputError, match="no column 'action'"):
        policy_file("p.csv", mdp, columns)


def test_a_logs_state_of_several_columns(read):
    lines = "t,wear,shift,action,reward,done", "0,a,1,go,1,0", "1,a,2,go,10,1"
    for columns in ({"state": ["wear", "shift"]}, {"wear": "state", "shift": "state"}):
        assert read(*lines, columns=columns) == ({"(a, 1)": 10, "(a, 2)": 10}, "")
    with pytest.raises(offpac.InputError, match="line 4: 'shift', which is part of the state"):
        read(*lines, "2,a,,go,0,0", columns=columns)


PARTS = st.text('a,()"\\ =', min_size=1, max_size=4).filter(lambda t: t == " ".join(t.split()))


@given(st.lists(st.tuples(PARTS, PARTS), min_size=1, max_size=30, unique=True))
def test_joined_labels_never_collide_and_read_back(tmp_path, states):
    parts = pd.DataFrame(states, columns=["u", "v"]).assign(action="go")
    table = parts.assign(probability=1, reward=1)
    columns = {"state": ["u", "v"]}
    mdp = offpac.load_mdp(table, discount=0.5, columns=columns | {"next_state": ["u", "v"]})
    assert mdp.n_states == len(states)
    mdp.save(tmp_path / "m.csv")
    assert offpac.load_mdp(tmp_path / "m.csv") == mdp
    assert offpac.load_policy(tmp_path / "m.csv", mdp).all()
    assert offpac.load_policy(parts, mdp, columns=columns).all()


def test_a_command_says_once_how_it_read_each_table(cli):
    Path("m.csv").write_text("From,action,to,probability,reward,dones,note\na,go,a,1,1,1,hi\n")
    Path("p.csv").write_text("state,action\na,go\n")
    printed = cli("solve m.csv --discount 0.5 --policy p.csv --json")
    assert printed.json["expected_return"] == 1
    assert printed.err.splitlines() == [
        "m.csv: read 'From' as state, action, 'to' as next_state, probability, reward, 'dones' as "
        "terminated; ignored 'note'.",
        "p.csv: read state, action; ignored nothing.",
    ]
