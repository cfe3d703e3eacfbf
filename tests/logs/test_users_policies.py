"""The ways in which a user may give a policy for a log."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import offpac
from logs.log_reading import table
from logs.test_wide_logs import customers, read, visits
from offpac.sources.policy_table import policy_for_log
from offpac.sources.row_policy import policy_for_rows


def over_states(policy, actions=("wait", "call"), horizon=None, states=("a", "b")):
    rows = [(state, action, 0) for state in states for action in actions]
    mdp = offpac.MDP.from_log(pd.DataFrame(rows, columns=["state", "action", "reward"]))
    headers = {"state": ["state"] * (states != ("all",)), "action": ["action"]}
    return policy_for_log(policy, mdp, np.full(mdp.mask.shape, 0.5), headers, horizon)


def calls(policy, log):
    return policy_for_rows(policy, log)[:, log.actions.index("call")]


def test_an_actions_name_means_always_that_action():
    assert over_states("call").tolist() == over_states("CALL").tolist() == [[0, 1], [0, 1]]
    for name in (1, "1", 1.0, np.int64(1)):
        assert over_states(name, (1, 2)).tolist() == [[1, 0], [1, 0]]
    assert over_states("0.5", (0.5, 2.5))[0].tolist() == [1, 0]
    with pytest.raises(offpac.InputError, match=r"not a file.*'call'"):
        over_states("cal")
    with pytest.raises(offpac.InputError, match="not a file"):
        over_states(0, (1, 2))


def test_a_name_that_means_two_things_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("call").write_text("state,action\na,wait\nb,wait\n")
    with pytest.raises(offpac.InputError, match="also a file"):
        over_states("call")
    assert over_states("./call").tolist() == over_states(Path("call")).tolist() == [[1, 0], [1, 0]]
    with pytest.raises(offpac.InputError, match="also a policy's name"):
        over_states("uniform", ("uniform", "plain"))


def test_a_table_with_periods():
    policy = table("period,state,action", "1,a,wait", "1,b,wait", "2,a,call", "2,b,wait")
    found = over_states(policy, horizon=2)
    assert found.argmax(2).tolist() == [[0, 0], [1, 0]]
    assert np.array_equal(over_states(found, horizon=2), found)
    with pytest.raises(offpac.InputError, match="no horizon"):
        over_states(policy)
    alone = over_states(table("period,action", "2,wait", "1,call"), horizon=2, states=("all",))
    assert alone.argmax(2).tolist() == [[1], [0]]
    log = read(visits())
    by_step = table("period,action", "1,wait", "2,call", "3,wait")
    assert np.array_equal(calls(by_step, log), log.stage == 1)


def test_names_for_rows():
    log = read(customers())
    assert (calls("call", log) == 1).all() and (calls("uniform", log) == 0.5).all()


def test_a_table_on_some_columns_has_values_ranges_and_gaps():
    frame = customers()
    policy = table(
        "Age,plan,action,probability",
        *("under 40,*,call,1", "40 or more,Full,call,0.25", "40 or more,Full,wait,0.75"),
        "40 or more,,wait,1",
    )
    later = frame.plan.map({"full": 0.25, "": 0, "basic": np.nan})
    np.testing.assert_array_equal(calls(policy, read(frame)), np.where(frame.age < 40, 1, later))
    gaps = pd.DataFrame({"income": [None, frame.income.max()], "action": ["call", "wait"]})
    found = calls(gaps, read(frame))
    assert np.array_equal(found == 1, frame.income.isna()) and (found == 0).sum() == 1


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (("age,action", "under 40,call", "30 or more,wait"), "row 1: it overlaps row 0"),
        (("age,region,action", "under 40,north,call"), "'region' is no column of the state"),
        (("age,action", "young,call"), "must be a number, or a range"),
        (("plan,action", "gold,call"), "fits none"),
        (("plan,action", "full,write"), "no such action"),
        (("plan,action,probability", "full,call,0.5"), "sum"),
    ],
)
def test_a_table_that_is_unclear_is_refused(lines, cause):
    with pytest.raises(offpac.InputError, match=cause):
        policy_for_rows(table(*lines), read(customers()))


def test_probabilities_for_each_row_follow_the_files_order():
    frame = visits().assign(time=lambda log: log.index % 3).sample(frac=1, random_state=0)
    log, chance = read(frame), frame.age / 100
    given = pd.DataFrame({"wait": 1 - chance, "call": chance})
    for policy in (given, given[log.actions].to_numpy()):
        np.testing.assert_allclose(calls(policy, log), log.readings["age"] / 100)
    for wrong, cause in ((given[1:], "600 rows"), (given * 2, "sum to 1")):
        with pytest.raises(offpac.InputError, match=cause):
            policy_for_rows(wrong, log)
