"""Logs as they come: numeric readings, single decisions and flat buffers."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import offpac
from offpac.logs.reading.bins import label_parts, range_label, range_of
from offpac.logs.reading.reader import read_log


def decisions(readings, **more):
    return pd.DataFrame({"x": readings, "action": "go", "reward": 1.0, **more})


def states_of(log):
    return [log.states[state] for state in log.state]


def test_a_width_cuts_at_its_multiples_and_ranges_sort_by_size():
    log = read_log(decisions([100, 99.9, -0.5, 20, 1000, -20]), bins={"x": 20})
    assert log.states == ["-20 to <0", "20 to <40", "80 to <100", "100 to <120", "1000 to <1020"]
    assert log.state.tolist() == [3, 2, 0, 1, 4, 0]


@pytest.mark.parametrize("kind", [np.float64, np.float32, str])
def test_a_reading_on_an_edge_is_in_the_upper_range(kind):
    tenths = np.arange(-50, 50) / 10
    log = read_log(decisions(tenths.astype(kind)), bins={"x": 0.1})
    assert [range_of(label)[0] for label in states_of(log)] == tenths.tolist()


@pytest.mark.parametrize("edges", [[10, 20], "10,20", np.array([-np.inf, 10, 20, np.inf])])
def test_edges_leave_no_reading_out(edges):
    log = read_log(decisions([25, 20, 10, 9]), bins={"x": edges})
    assert states_of(log) == ["20 or more", "20 or more", "10 to <20", "under 10"]
    assert log.bins == {"x": [10, 20]}


def test_quantiles_share_the_rows_and_their_edges_cut_a_new_log_alike():
    readings = np.random.default_rng(0).lognormal(size=5000)
    log = read_log(decisions(readings), bins={"x": "q5"})
    assert np.abs(np.bincount(log.state) - 1000).max() <= 40
    assert log.state.tolist() == pd.cut(readings, [0, *log.bins["x"], 1e9], False).codes.tolist()
    assert states_of(read_log(decisions(readings[:7]), bins=log.bins)) == states_of(log)[:7]


def test_quantiles_of_tied_readings():
    with pytest.warns(offpac.OffpacWarning, match="2 bins, not 4"):
        log = read_log(decisions([0] * 9 + [3]), bins={"x": "q4"})
    assert log.states == ["under 3", "3 or more"]


def test_labels_spell_their_edges_exactly():
    edges = np.sort(np.random.default_rng(0).normal(size=60) * 10.0 ** np.arange(-30, 30)).tolist()
    for span in zip([-np.inf, *edges], [*edges, np.inf], strict=True):
        assert range_of(range_label(*span)) == span
    assert label_parts('(under 3, "a, (b)", c d)') == ["under 3", "a, (b)", "c d"]


def test_a_state_of_several_columns_and_its_next_state_are_cut_alike():
    frame = pd.DataFrame(
        [
            (95, "night", 7, 1, 5, "day", 0),
            (5, "day", 0.2, 2, 12, "day", 0),
            (12, "day", 7.5, 4, None, None, 1),
        ],
        columns=["heat", "shift", "dose", "reward", "next_heat", "next_shift", "done"],
    )
    columns = {"state": ["heat", "shift"], "action": "dose"}
    mdp = offpac.MDP.from_log(frame, 0.5, columns=columns, bins={"Heat": 10, "dose": [1]})
    assert mdp.states == ("(0 to <10, day)", "(10 to <20, day)", "(90 to <100, night)")
    assert mdp.actions == ("under 1", "1 or more")
    assert offpac.solve(mdp).values == pytest.approx([4, 4, 3])


def test_readings_are_numbers_as_people_write_them(tmp_path):
    (tmp_path / "log.csv").write_text("x;action;reward\n1.204,5;go;1\n2.500;go;1\n3,5;go;1\n")
    log = read_log(tmp_path / "log.csv", bins={"x": 1000})
    assert states_of(log) == ["1000 to <2000", "2000 to <3000", "0 to <1000"]


@pytest.mark.parametrize(
    ("readings", "bins", "message"),
    [
        ([1, 2], {"x": 0}, "above 0"),
        ([1, 2], {"x": [2, 1]}, "edges that rise"),
        ([1, 2], {"x": "5,000"}, "no commas inside a number"),
        ([1, 2], {"x": "wide"}, "a width such as"),
        ([1, 2], {"x": "q1"}, "at least 2"),
        ([1, 2], {"x": 1e-300}, "too narrow"),
        ([1, 2], {"reward": 1}, "only a column of the state or the action"),
        ([1, 2], {"x": 1, "X": 2}, "twice"),
        ([1, 2], 5, "must map columns"),
        ([1, 1], {"x": "q2"}, "do not vary"),
        ([1, "high"], {"x": 1}, "row 1: the reading of 'x' 'high' is not a number"),
        ([1, None], {"x": 1}, "row 1: the state is missing"),
        ([1, np.inf], {"x": 1}, "row 1: the reading of 'x' must be finite"),
    ],
)
def test_bad_bins(readings, bins, message):
    with pytest.raises(offpac.InputError, match=message):
        read_log(decisions(readings), columns={"state": "x"}, bins=bins)


def test_percentages_are_binned_as_percentages():
    frame, choices = decisions(["10%", "55%", "90%"]), {"columns": {"state": "x"}}
    assert read_log(frame, bins={"x": "50%"}, **choices).states[1] == "0.5 to <1"
    with pytest.warns(offpac.OffpacWarning, match="from 0.1 to 0.9, all fall in the one range"):
        read_log(frame, bins={"x": 10}, **choices)


def test_a_state_of_lone_numbers_gets_a_hint_and_others_do_not():
    rng = np.random.default_rng(0)
    frame = decisions(rng.uniform(0, 300, 500), shift=rng.integers(3, size=500))
    with pytest.warns(offpac.OffpacWarning, match="with --bin"):
        read_log(frame.assign(state=range(500)))
    with warnings.catch_warnings(action="error"):
        read_log(frame, columns={"state": ["x", "shift"]}, bins={"x": 10})
        read_log(frame.assign(state=rng.integers(100, size=500)))


def test_a_log_keeps_what_was_known_before_each_action():
    frame = decisions(
        [7.5, 2, 9], shift=list("dnd"), rain=[0.3, None, 1], time=[3, 1, 2], who=list("pqp")
    )
    columns = {"state": ["x", "shift"], "context": "rain", "episode": "who"}
    log = read_log(frame, columns=columns, bins={"x": 5}, ends="terminated")
    assert log.readings["x"].tolist() == [9, 7.5, 2] and list(log.readings["shift"]) == list("ddn")
    np.testing.assert_array_equal(log.context["rain"], [1, 0.3, np.nan])
    assert (log.time.tolist(), log.unit.tolist()) == ([2, 3, 1], [0, 0, 1])
    log = read_log(frame, columns=columns, one_step=True)
    assert (log.time.tolist(), log.unit.tolist()) == ([3, 1, 2], [0, 1, 0])


def test_a_one_step_log_needs_no_discount():
    frame = pd.DataFrame({"state": list("aaab"), "action": list("xxyx"), "reward": [1, 3, 1, 6]})
    with warnings.catch_warnings(action="error"):
        best = offpac.solve(offpac.MDP.from_log(frame))
        timed = offpac.MDP.from_log(frame.assign(time=[1, 1, 2, 3]), 0.9, one_step=True)
    assert best.values == pytest.approx([2, 6])
    assert best.expected_return == offpac.solve(timed).expected_return == pytest.approx(3)
    assert offpac.MDP.from_log(frame.assign(time=[1, 1, 2, 3])) == offpac.MDP.from_log(frame)
    with pytest.raises(offpac.InputError, match=r"one_step=true.*one_step=false"):
        offpac.MDP.from_log(frame, 0.9)
    assert read_log(frame, one_step=False, ends="truncated").next_state.tolist() == [0, 0, 1]


def test_a_history_in_which_actions_move_the_state_needs_a_discount():
    log = offpac.make_log("riverswim", steps=1000)[["time", "state", "action", "reward"]]
    with pytest.raises(offpac.InputError, match="does not state a discount"):
        offpac.fit(log)


@pytest.mark.parametrize("flags", [["terminated", "truncated"], ["terminals", "timeouts"]])
def test_a_flat_buffer_reads_as_the_log_with_its_episodes_does(flags):
    full = offpac.make_log("chain:4", steps=2000, time_limit=3)
    flat = full[["state", "action", "reward"]].copy()
    flat[flags] = full[["terminated", "truncated"]]
    with warnings.catch_warnings(action="error"):
        log = read_log(flat)
    expected = read_log(full.drop(columns="next_state"))
    for name in ("state", "action", "reward", "next_state", "terminated", "episode", "starts"):
        assert np.array_equal(getattr(log, name), getattr(expected, name))


def test_bins_from_the_command_line_are_stored_and_can_be_used_again(cli):
    decisions(np.arange(100.0)).to_csv("old.csv", index=False)
    decisions(np.arange(40.0, 400)).to_csv("new.csv", index=False)
    assert cli("fit old.csv --bin x=q2 --out old").status == 0
    assert json.loads(Path("old/fit.json").read_text())["bins"] == {"x": [50]}
    assert cli("fit new.csv --bin old --out new").status == 0
    assert pd.read_csv("new/visits.csv").set_index("state").visits.to_dict() == {
        "under 50": 10,
        "50 or more": 350,
    }
