"""Each column of a model is used, is plainly a note, or is refused until it has a role."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offpac
from offpac import InputError
from offpac.cli.arguments import load as load_source
from offpac.cli.arguments import policy as policy_file
from offpac.formats.tables.cell_texts import kind_of
from offpac.formats.tables.headers import Roles
from offpac.formats.tables.table_files import read_sheet
from offpac.formats.writers import policy_frame, write_csv

pytestmark = pytest.mark.filterwarnings("error::offpac.errors.OffpacWarning")
H = "state,action,next_state,probability,reward"
ROWS = "a,go,b,1,1", "b,go,c,1,10", "c,go,d,1,0", "d,go,d,1,0"
VALUES = {"a": 10, "b": 10, "c": 0, "d": 0}


def values(source, **options):
    mdp = offpac.load_mdp(source, **{"discount": 0.9} | options)
    return dict(zip(mdp.states, offpac.solve(mdp).values.round(6), strict=True))


@pytest.fixture
def read(tmp_path):
    """The values of a model that is given by its lines."""

    def call(*lines, **options):
        (tmp_path / "t.csv").write_text("\n".join(lines), encoding="utf-8")
        return values(tmp_path / "t.csv", **options)

    return call


@pytest.fixture(params=["csv", "xlsx", "parquet", "pandas", "polars"])
def stored(request, tmp_path):
    """`ROWS` and some more columns, in each kind of source."""

    def store(**columns):
        frame = pd.DataFrame([row.split(",") for row in ROWS], columns=H.split(","))
        frame = frame.astype({"probability": float, "reward": float}).assign(**columns)
        if request.param in ("pandas", "polars"):
            return frame if request.param == "pandas" else pl.from_pandas(frame)
        write = {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}
        write[request.param](path := tmp_path / f"m.{request.param}", index=False)
        return path

    return store


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("terminted", [False, True, False, False]),
        ("Ende", ["", "yes", "", ""]),
        ("is_last", [0, 1, 0, 1]),
        ("gamma", [0.5] * 4),
        ("days", [1, 1, 1, 10]),
        ("timeout", [30, 60, 30, 90]),
        ("fee", ["$5", "", "free", "$1,200"]),
        ("id", [1, 1, 2, 2]),
        ("takes", ["1 day", "1.5 days", "", "10h"]),
    ],
)
def test_a_column_that_could_matter_needs_a_role(stored, name, cells):
    source = stored(**{name: cells})
    with pytest.raises(InputError, match=f"'{name}'.*ignore"):
        values(source)
    assert values(source, columns={"ignore": name}) == VALUES


def test_notes_and_row_numbers_need_none(stored):
    notes = {
        "Remarks": ["see 3", None, "2019", "as agreed"],
        "checked": pd.date_range("2024-01-01", periods=4),
        "Zeile": [1, 2, 3, 4],
        "rule ID": [101, 205, 33, 7],
        "sex": list("fmfm"),
        "empty": np.nan,
    }
    assert values(stored(**notes)) == VALUES


def test_two_rows_do_not_count_rows(read):
    for cells in ("01", "12"):
        with pytest.raises(InputError, match="'stage'"):
            read(f"{H},stage", f"a,go,b,1,1,{cells[0]}", f"b,go,a,1,1,{cells[1]}")


def test_an_index_that_pandas_saved(tmp_path):
    frame = pd.DataFrame([row.split(",") for row in ROWS], columns=H.split(","))
    for index in ([7, 2, 9, 0], [0, 1, 0, 1]):
        frame.set_axis(index).to_csv(tmp_path / "m.csv")
        frame.set_axis(index).to_parquet(tmp_path / "m.parquet")
        for source in (tmp_path / "m.csv", tmp_path / "m.parquet", pd.read_csv(tmp_path / "m.csv")):
            assert values(source) == VALUES


def test_one_refusal_lists_everything_and_the_second_try_works(cli):
    rows = 'AA,x,AA,1,"1,234",0,2', "aa,y,brokn,1,1,1,2", "broken,x,broken,1,0,0,3"
    Path("m.csv").write_text("\n".join([f"{H},terminted,days", *rows]))
    told = cli("solve m.csv").err
    for cause in (
        "'terminted'",
        "'days'",
        "1.234 or 1234",
        "match_case",
        "'brokn'",
        "discount",
    ):
        assert cause in told
    answers = (
        "--discount 0.5 --column terminated=terminted --column ignore=days "
        "--option decimal=point --option match_case=true --option distinct=brokn"
    )
    assert cli(f"solve m.csv --json {answers}").json["values"]["AA"] == pytest.approx(2468)


def test_every_missing_column_is_named_at_once(read):
    with pytest.raises(InputError, match="state=NAME --column action=NAME --column next_state"):
        read("s,a,n,probability,reward", "a,go,a,1,1")


@pytest.mark.parametrize("name", ["terminals", "dones", "is_terminal", "Terminations", "done"])
def test_the_fields_names_for_an_end(read, name):
    assert read(f"{H},{name}", "a,go,b,1,1,0", "b,go,a,1,10,1") == {"a": 10, "b": 10}


@pytest.mark.parametrize("name", ["truncated", "timeouts", "truncations", "TimeLimit.truncated"])
def test_done_beside_truncated_means_either(read, name):
    assert read(f"{H},done,{name}", "a,go,a,1,1,1,1") == {"a": 10}


@pytest.mark.parametrize("style", ["%.18e", "%.8f", "%g"])
@pytest.mark.parametrize("mark", [",", " "])
def test_what_numpy_saves(tmp_path, style, mark):
    rows, head = [[0, 0, 1, 1, 1, 0], [1, 0, 0, 1, 10, 1]], f"{H},terminated".replace(",", mark)
    np.savetxt(tmp_path / "m.txt", rows, style, mark, header=head)
    assert list(values(tmp_path / "m.txt").values()) == [10, 10]


def test_the_kinds_of_columns_with_no_role():
    columns = {"state": list("abcd"), "n": [0, 1, 2, 3], "x": [0.5, 1, 0, 0], "f": [0.0, 1, 0, 0]}
    table = read_sheet(pd.DataFrame(columns | {"t": list("wxyz")}), Roles((("state",),)))
    kinds = {title: kind_of(title, column) for title, column in table.others.items()}
    assert kinds == {"n": "row number", "x": "number", "f": "flag", "t": "text"}
    assert table.take(np.array([0, 1])).other("x").numbers("x").tolist() == [0.5, 1]


@pytest.mark.parametrize(
    "lines",
    [
        (f"{H},note", "b,go,b,1,5,cheap", "a,go,a,1,1,000"),
        (f"{H},note", "b,go,b,1,5,", "a,go,a,1,1,000"),
        (f"{H},note", "b,go,b,1,5", "a,go,a,1,12,345.50"),
        (f"{H},", "b,go,b,1,5,", "a,go,a,1,-1,200.50"),
        (f"{H},miles", "c,go,c,1,$5,7", "b,go,b,1,$5", "a,go,a,1,$1,200"),
        ("state,action,probability,reward,next_state,note", "a,go,1,1,200,a"),
    ],
)
def test_a_number_split_by_its_comma_is_refused(read, lines):
    for options in ({}, {"columns": {"ignore": lines[0].rpartition(",")[2] or "column 6"}}):
        with pytest.raises(InputError, match=f"line {len(lines)}: the reward could be"):
            read(*lines, **options)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ((f"{H},note", "a,go,a,1,1,5", "b,go,b,1,5,cheap"), "could be '1' or '1,5'"),
        ((f"{H},reward_sd", "a,go,a,1,$1,200"), "could be"),
        ((f"{H},terminated", "a,go,a,1,1,000"), "true or false"),
        ((f"{H},note", "a,go,a,1,1,000"), "'note'"),
        ((H, "1,go,2,1,1,5", "2,go,1,1,2,5"), "6 cells"),
    ],
)
def test_other_split_numbers(read, lines, message):
    with pytest.raises(InputError, match=message):
        read(*lines)


def test_numbers_side_by_side_are_not(read):
    ignored = {"columns": {"ignore": "store"}}
    rows = "a,go,b,1,1,001", "b,go,c,1,10,200", "c,go,c,1,0,online"
    assert read(f"{H},store", *rows, **ignored)["a"] == 10
    assert read(f"{H},store", "a,go,a,1,1, 000", "b,go,b,1,5,web", **ignored)["a"] == 10
    assert read(f"{H},note", 'a,go,a,1,"$1,000.00"', "b,go,b,1,5,cheap")["a"] == 10_000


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
    write_csv(policy_frame(mdp.states, mdp.actions, 1.0 * mdp.mask), tmp_path / "p.csv")
    assert offpac.load_policy(tmp_path / "p.csv", mdp).all()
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


def test_a_table_of_final_values_has_no_other_numbers():
    table = pd.DataFrame({"state": [0, 1], "value": [5, 7], "note": ["low", "high"]})
    assert offpac.load_mdp("chain:3", horizon=1, final_values=table).final_values[1] == 7
    with pytest.raises(InputError, match="'fee'"):
        offpac.load_mdp("chain:3", horizon=1, final_values=table.assign(fee=2))
