"""What a table's own rows show: ids, ends, dates, currencies and spellings."""

import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.styles import Font

import offpac
from helpers import random_mdp

LOG = "state,action,reward,next_state"


def load(source, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        mdp = offpac.MDP.from_log(source, 0.9, **options)
    values = dict(zip(mdp.states, offpac.solve(mdp).values.round(6), strict=True))
    return values, " ".join(str(warning.message) for warning in caught)


@pytest.fixture
def read(tmp_path):
    def call(*lines, **options):
        (tmp_path / "t.csv").write_text("\n".join(lines), encoding="utf-8")
        return load(tmp_path / "t.csv", **options)

    return call


@pytest.mark.parametrize("name", ["customer", "Kunde"])
def test_an_id_of_any_name(read, name):
    lines = (
        f"{name},t,state,action,reward",
        "x,1,a,go,1",
        "x,2,b,go,10",
        "y,3,a,go,1",
        "y,4,b,go,10",
    )
    assert f"{name!r} is ignored, but looks like an episode's id" in read(*lines)[1]
    assert read(*lines, columns={"episode": name}, ends="terminated") == ({"a": 10, "b": 10}, "")
    assert "episode's id" not in read(*lines, columns={"ignore": name})[1]


@pytest.mark.parametrize("in_turns", [False, True])
@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_ids_in_a_long_log(in_turns, form, tmp_path):
    log = offpac.make_log(offpac.load_mdp("riverswim"), steps=25_000, time_limit=50)
    if in_turns:
        log = log.sort_values("time", kind="stable")
    log = log[["state", "action", "reward"]].assign(pump=log.episode, time=range(len(log)))
    if form != "frame":
        getattr(log, f"to_{form}")(tmp_path / "log", index=False)
    assert "'pump' is ignored" in load(log if form == "frame" else tmp_path / "log")[1]


@pytest.mark.parametrize("dropped", [[], ["episode"], ["next_state"], ["episode", "next_state"]])
@pytest.mark.parametrize("source", ["riverswim", "gym:FrozenLake-v1", None])
def test_ordinary_columns_raise_no_alarm(source, dropped):
    mdp = offpac.load_mdp(source) if source else random_mdp(0)
    for seed, n in enumerate([100, 300, 1000, 5000]):
        log, rng = offpac.make_log(mdp, steps=n, seed=seed), np.random.default_rng(seed)
        log = log.assign(
            time=range(n),
            comment=rng.choice(["", "checked", "see report"], n, p=[0.9, 0.05, 0.05]),
            logged_at=pd.date_range("2024-01-01", periods=n, freq="h"),
            month=np.arange(n) // 30,
            tariff=np.arange(n) // 70,
            crew=np.arange(n) // 8 % 3,
            rain=rng.random(n) < 0.2,
            heat=rng.normal(size=n),
            gauge=log.state + rng.integers(2, size=n),
            high=log.state > 2,
            state_name=log.state.map("s{}".format),
            next_state_name=log.next_state.map("s{}".format),
            status=rng.choice(["ok", "late"], n),
        )
        told = load(log.drop(columns=dropped), columns={"ignore": "next_state_name"})[1]
        assert "is ignored" not in told and "start again" not in told


def test_episodes_numbered_afresh_in_each_run(read):
    rows = [f"{r},{e},{step}" for r in "01" for e in "01" for step in ("a,go,1", "b,go,10")]
    lines = "run,episode,state,action,reward", *rows
    assert "line 6: the ids in 'episode' start again" in read(*lines)[1]
    assert "--column episode=run --column episode=episode" in read(*lines)[1]
    values, told = read(*lines, columns={"episode": ["run", "episode"]}, ends="terminated")
    assert values == {"a": 10, "b": 10} and "start again" not in told
    assert "start again" not in read("year" + lines[0][3:], *rows)[1]
    long = pd.DataFrame({"run": np.arange(60_000) // 30_000, "state": 0, "action": 0, "reward": 1})
    assert "start again" in load(long.assign(episode=long.index % 30_000 // 10))[1]


@pytest.mark.parametrize(
    "times",
    [
        "12302019 12312019 01012020", "30122019 31122019 1012020", "123019 123119 010120",
        "112019 122019 012020", "2020.9 2020.10 2020.11", "2020.8 2020.9 2020.1",
        "202011 202012 20211", "20191230 20191231 20200101", "2020.25 2020.5 2020.75",
        "2020.1 2020.15 2020.2", "12000 12001 22000",
    ],
)  # fmt: skip
def test_dates_of_digits_keep_their_order(read, times, tmp_path):
    steps = "a,go,1", "b,go,10", "c,go,100"
    rows = [f"{time},{step}" for time, step in zip(times.split(), steps, strict=True)]
    assert read("date,state,action,reward", *rows, ends="terminated")[0]["a"] == 91
    assert load(pd.read_csv(tmp_path / "t.csv"), ends="terminated")[0]["a"] == 91


def test_digits_whose_order_is_in_doubt_are_refused(read):
    with pytest.raises(offpac.InputError, match="changes the order"):
        read("date,state,action,reward", "01022020,a,go,1", "02012020,b,go,1")


@pytest.mark.parametrize(
    ("name", "cells"), [("d", "01"), ("churned", "01"), ("status", ("active", "done"))]
)
def test_an_end_under_another_name(read, name, cells):
    lines = f"{LOG},{name}", f"a,go,1,b,{cells[0]}", f"b,go,10,a,{cells[1]}"
    assert f"{name!r} is ignored" in read(*lines)[1]


@pytest.mark.parametrize("cells", [(0, 1), (1, 0), ("offen", "zu")])
@pytest.mark.parametrize("dropped", [[], ["episode", "time"], ["next_state"]])
def test_an_end_that_only_the_rows_show(cells, dropped):
    log = offpac.make_log(offpac.load_mdp("gym:FrozenLake-v1"), steps=300).drop(columns=dropped)
    log["reward"] -= 1
    log["x"] = np.where(log.terminated, cells[1], cells[0])
    assert "'x' is ignored" not in load(log)[1]
    assert "'x' is ignored" in load(log.drop(columns=["terminated", "truncated"]))[1]


def test_a_second_part_of_the_state(read):
    lines = f"{LOG},state_2,next_state_2", "a,go,1,a,0,1", "a,go,2,a,1,1"
    assert "'state_2' is ignored, but looks like a part of the state" in read(*lines)[1]
    columns = {"state": ["state", "state_2"], "next_state": ["next_state", "next_state_2"]}
    assert read(*lines, columns=columns) == ({"(a, 0)": 19, "(a, 1)": 20}, "")


def test_missing_values_as_text(read):
    assert "line 3: the state 'NaN' looks like a missing" in read(LOG, "a,x,1,a", "NaN,x,1,a")[1]
    assert "the state 'NA' looks like a missing" in read(LOG, "1,x,1,1", "NA,x,1,1")[1]
    assert read(LOG, "EU,None,1,NA", "NA,None,1,EU") == ({"EU": 10, "NA": 10}, "")
    assert read(f"{LOG},done", "a,x,1,NaN,1")[1] == ""


def test_two_currencies_are_refused(read):
    with pytest.raises(offpac.InputError, match=r"line 4: the reward '€10' is in €, but .* in \$"):
        read(LOG, "a,x,5,a", "a,x,$10,a", "a,x,€10,a")


@pytest.mark.parametrize("zero", ["$-", " $ -   ", "- $", "-", "$\u2013"])
def test_the_accounting_zero(read, zero):
    assert read(LOG, "a,x,$2,a", f"a,x,{zero},a") == ({"a": 10}, "")


def test_a_dash_among_plain_numbers_is_refused(read):
    with pytest.raises(offpac.InputError, match="line 3: the reward '-' is not a number"):
        read(LOG, "a,x,2,a", "a,x,-,a")


@pytest.mark.parametrize("money", ['"$"#,##0.00_);("$"#,##0.00)', "#,##0.00 [$€-407]"])
def test_a_workbooks_formats(tmp_path, money):
    book = openpyxl.Workbook()
    for row in ([*LOG.split(","), "note"], ["a", "x", 2, "a", "old"], ["a", "x", "-", "a"]):
        book.active.append(row)
    book.active["C3"].number_format = money
    book.active["E2"].font = Font(strike=True)
    book.save(tmp_path / "t.xlsx")
    assert load(tmp_path / "t.xlsx") == ({"a": 10}, "")
    book.active["A3"].font = Font(strike=True)
    book.save(tmp_path / "t.xlsx")
    assert "row 3: 1 row(s) with struck-through cells" in load(tmp_path / "t.xlsx")[1]


@pytest.mark.parametrize(
    ("state", "following"),
    [
        ("(0,1)", "(0, 1)"), ("[0 1]", "(0, 1)"), ("0.1", "0.10000000149011612"),
        ("0.33333334", "0.3333333333333333"), ("0.3", "0.30000000000000004"),
        ("(0.10000000149011612, 2)", "(0.1, 2)"),
    ],
)  # fmt: skip
def test_two_spellings_of_a_state_are_one(read, state, following):
    lines = LOG, f'"{state}",x,1,"{following}"'
    values, told = read(*lines)
    assert list(values.values()) == [10] and "match_case" in told
    assert len(read(*lines, match_case=True)[0]) == 2


def test_close_numbers_that_are_both_states_stay_apart(read):
    lines = LOG, "1000000.01,x,1,1000000.02", "1000000.02,x,1,1000000.01"
    assert read(*lines) == ({"1000000.01": 10, "1000000.02": 10}, "")
