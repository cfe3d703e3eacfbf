"""How rows are linked: times, ends, chains, filler and labels. Each is right, or is refused."""

import gymnasium
import numpy as np
import pandas as pd
import pytest

import offpac
from helpers import random_mdp
from logs.log_reading import LOG, counted, refusal, table, total, values

STEPS = "a,go,1", "b,go,10", "c,go,100"


def timed(times, order=(0, 1, 2)):
    frame = table("state,action,reward", *STEPS).assign(date=times)
    return frame.iloc[list(order)].reset_index(drop=True)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
@pytest.mark.parametrize(
    "times",
    [
        "9|10|11", "9.5|10|10.5", "31/12/2023|1/1/2024|2/1/2024", "12/31/23|1/1/24|1/2/24",
        "1.2.2024|1.3.2024|1.4.2024", "Dec 2023|Jan 2024|Feb 2024", "9:30|10:30|11:30",
        "Dec-99|Jan-00|Feb-00", "1-Mar|1-Apr|1-May", "December-2014|January-2015|February-2015",
        "2023Q4|2024Q1|2024Q2", "Q4 2023|Q1 2024|Q2 2024", "20191230|20191231|20200101",
        "March 30, 2024|April 2, 2024|August 1, 2024", "30-Dec-23|31-Dec-23|01-Jan-24",
        "1/13/2024 11:00 AM|1/13/2024 12:00 PM|1/13/2024 1:00 PM", "2023-12|2024-01|2024-02",
        "13-01-2024 9:00|13-01-2024 10:00|14-01-2024 8:00", "12/2023|1/2024|2/2024",
        "2024-01-01T10:00:00+02:00|2024-01-01T09:00:00Z|2024-01-01T10:00:00Z",
    ],
)  # fmt: skip
def test_times_as_people_write_them(times, order):
    assert values(timed(times.split("|"), order), ends="terminated")["a"] == 91


@pytest.mark.parametrize(
    "times",
    [
        "12302019 12312019 01012020", "30122019 31122019 1012020", "123019 123119 010120",
        "112019 122019 012020", "2020.9 2020.10 2020.11", "Dec-14 Jan-15 Feb-15",
        "Jan-31 Feb-01 Feb-02",
    ],
)  # fmt: skip
def test_times_with_two_readings_need_a_file_that_is_in_order(times):
    assert values(timed(times.split()), ends="terminated")["a"] == 91
    assert "changes the order" in refusal(timed(times.split(), (2, 0, 1)), ends="terminated")


@pytest.mark.parametrize("times", ["1/2/2024 1/3/2024 2/1/2024", "01012020 12302019 12312019"])
def test_a_file_that_may_be_sorted_as_text_does_not_settle_its_dates(times):
    assert "changes the order" in refusal(timed(times.split()), ends="terminated")


def test_a_time_that_is_no_time_is_refused_only_where_the_order_rests_on_it():
    log = timed(["2024-01-01", "soon", "2024-01-03"])
    assert "row 1: the time must be" in refusal(log, ends="terminated")
    assert values(log.assign(next_state=["b", "c", "end"]))["a"] == 91


@pytest.mark.parametrize("days", [(1, 1, 2), (1, 2, 2), (5, 5, 5)])
@pytest.mark.parametrize("by_date", [False, True])
def test_events_of_one_day_are_read_in_file_order(days, by_date):
    one = timed([f"2024-03-0{day}" for day in days])
    log = pd.concat([one.assign(episode=case) for case in "xyz"], ignore_index=True)
    log = log.sort_values("date", kind="stable") if by_date else log
    assert total(log, ends="terminated") == 91


def test_repeated_times_are_refused_where_the_file_does_not_show_their_order():
    newest_first = timed([1, 1, 2], (2, 1, 0)).assign(episode="x")
    two_runs = pd.concat([timed([1, 2, 3])] * 2, ignore_index=True)
    for log in (newest_first, two_runs, two_runs.assign(episode=0), two_runs.sort_values("date")):
        assert "repeats that of" in refusal(log, ends="terminated")


def test_rows_missing_from_a_regular_log():
    log = pd.DataFrame({"episode": 0, "time": range(40), "state": ["a", "b"] * 20, "action": "go"})
    log = log.assign(reward=1.0 * (log.state == "a")).drop(index=11)
    assert "row 11: the time jumps" in refusal(log, ends="truncated")
    assert values(log, 0.5, ends="truncated", gaps="truncated")["a"] == pytest.approx(4 / 3)
    assert values(log, 0.5, ends="truncated", gaps="step")["a"] > 1.34


@pytest.mark.parametrize("episodes", [1, 2, 30])
@pytest.mark.parametrize("states", ["abcd", "aaaa"])
def test_last_rows_need_ends(episodes, states):
    rows = [
        (e, s, "go", r)
        for e in range(episodes)
        for s, r in zip(states, [1, 1, 1, -100], strict=True)
    ]
    log = pd.DataFrame(rows, columns=["episode", "state", "action", "reward"])
    for each in (log, log.assign(truncated=False), log.assign(time=log.index % 4)):
        assert "ends=terminated" in refusal(each)
    if states == "aaaa" and episodes == 30:
        assert "a horizon of 4" in refusal(log, ends="terminated")
    else:
        expected = -70.19 if states == "abcd" else -74.615385
        assert total(log, ends="terminated") == pytest.approx(expected)


def test_one_long_history_only_stops():
    log = offpac.make_log("riverswim", steps=20_000)[["time", "state", "action", "reward"]]
    assert counted(log) == counted(log, ends="truncated")


@pytest.mark.parametrize("zero", ["0.00000000", "0.000000000000000000e+00", "False"])
def test_flags_as_numpy_writes_them(zero):
    one = zero.replace("0", "1", 1).replace("False", "True")
    assert values(table(f"{LOG},terminated", f"a,go,1,b,{zero}", f"b,go,10,a,{one}"))["a"] == 10


@pytest.mark.parametrize("name", ["truncated", "timeouts", "truncations", "TimeLimit.truncated"])
def test_done_beside_truncated_means_either(name):
    assert values(table(f"{LOG},done,{name}", "a,go,1,a,0,0", "a,go,1,a,1,1")) == {"a": 10}


def test_an_end_flag_that_may_mean_either_kind_of_end():
    log = table(f"{LOG},terminals,timeouts", *["a,go,1,a,0,0", "a,go,1,a,1,1"] * 5)
    assert "--column done=terminals" in refusal(log)
    assert values(log, columns={"done": "terminals"}) == {"a": 10}
    assert values(log, columns={"ignore": "timeouts"}) == {"a": round(1 / 0.55, 6)}


def test_other_pairs_of_flags():
    rows, ending = ("a,go,1,a,0,0", "a,go,1,a,1,1"), {"a": round(1 / 0.55, 6)}
    assert values(table(f"{LOG},terminated,truncated", *rows)) == ending
    assert values(table(f"{LOG},done,truncated", *rows), columns={"terminated": "done"}) == ending
    assert values(table(f"{LOG},done,truncated", "a,go,1,a,0,1", "a,go,1,a,1,0")) == ending
    assert values(table(f"{LOG},is_terminal,is_last", "a,go,1,a,0,0", "a,go,1,a,0,1")) == {"a": 10}


@pytest.mark.parametrize("dropped", [[], ["time"], ["episode"], ["episode", "time", "truncated"]])
def test_a_shared_buffer_is_refused(dropped):
    log = offpac.make_log("riverswim", steps=600, time_limit=50).drop(columns=dropped)
    assert "from one buffer" in refusal(log.assign(state=log.next_state))
    assert "from one buffer" in refusal(log.assign(next_state=log.state))


def test_an_episodes_rows_must_chain():
    assert "row 0: it leads to 'a', but" in refusal(
        table(f"episode,{LOG}", "1,a,go,1,a", "1,b,go,1,b")
    )
    log = offpac.make_log("riverswim", steps=600, time_limit=50)
    assert "its episode's next row" in refusal(
        log.assign(episode=log.episode % 3).drop(columns="truncated")
    )
    shuffled = log.sample(frac=1, random_state=0)
    assert counted(shuffled) == counted(log)
    assert "ignore=episode" in refusal(shuffled.drop(columns="time"))
    assert values(shuffled.drop(columns="time"), columns={"ignore": "episode"}) == values(log)


@pytest.mark.parametrize("repeats", [1, 2, 50])
@pytest.mark.parametrize("ids", [None, [0, 0, 0], [0, 0, 1]])
def test_reset_rows(repeats, ids):
    log = table(f"{LOG},terminated", *["0,0,0,1,false", "1,0,1,2,true", "2,0,0,0,false"] * repeats)
    if ids:
        log["episode"] = np.tile(ids, repeats) + log.index // 3
    assert "row 2: this row follows an episode's end" in refusal(log, 0.5)
    assert total(log, 0.5, autoreset=True) == 0.5
    assert values(log, 0.5, autoreset=False)["2"] == 0.25


@pytest.mark.parametrize("episodes", [1, 2, 100])
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("final", ["2", "1"])
def test_episode_tables_with_their_final_observations(episodes, named, final):
    rows = ["0,0,1,False,False", "1,0,10,True,False", f"{final},0,0,False,False"] * episodes
    log = table("observations,actions,rewards,terminations,truncations", *rows)
    log = log.assign(episode_id=log.index // 3) if named else log
    assert "autoreset=true" in refusal(log)
    assert total(log, autoreset=True) == 10


def test_a_final_observation_is_the_next_state_of_a_truncated_row():
    rows = ["0,0,1,0,0", "1,0,10,0,1", "0,0,0,0,0"] * 3
    log = table("state,action,reward,terminated,truncated", *rows).assign(episode=np.arange(9) // 3)
    assert values(log, autoreset=True)["0"] == pytest.approx(10 / 0.19)


@pytest.mark.parametrize("padding", ["b,go,0,1", "pad,none,0,1", "b,go,10,1", "b,go,,1"])
def test_padding_is_left_out(padding):
    head = "episode,t,state,action,reward,done", "0,0,a,go,1,0", "0,1,b,go,10,1"
    assert values(table(*head, f"0,3,{padding}", f"0,2,{padding}")) == {"a": 10, "b": 10}


def test_other_rows_past_an_end():
    head = "episode,t,state,action,reward,done", "0,0,a,go,1,0", "0,1,b,go,10,1"
    for log in (
        table(*head, "0,2,0,0,0,0", "0,3,0,0,0,0"),
        table(f"{LOG},done", "a,go,1,b,0", "b,go,10,c,1", "c,go,0,c,1", "c,go,0,c,1"),
    ):
        assert "padding" in refusal(log) and total(log, autoreset=True) == 10
    assert values(table(*head, "0,2,a,go,1,0", "0,3,b,go,0,1")) == {"a": 5.5, "b": 5}
    assert values(table(head[0], "0,0,a,go,1,1", "0,1,a,go,0,1")) == {"a": 0.5}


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
@pytest.mark.parametrize("named", [False, True])
def test_real_vector_environments(count, named):
    same, log = (vector_log(count, mode) for mode in ("SameStep", "NextStep"))
    if named:
        same, log = (each.assign(episode=each.index % count) for each in (same, log))
    assert "resets in the same step" in refusal(same)
    for each in [log, log.drop(columns="next_state")][: 1 + (named or count == 1)]:
        assert "autoreset=true" in refusal(each)
        assert np.diff(counted(each, autoreset=True).offsets).max() == 1


@pytest.mark.parametrize("limit", [None, 1, 3, 20])
@pytest.mark.parametrize("source", ["chain:3", "riverswim", "gym:FrozenLake-v1", None])
def test_clean_logs_raise_no_question(source, limit):
    mdp = offpac.load_mdp(source) if source else random_mdp(0, episodic=True)
    for seed, steps in enumerate([2, 30, 100, 3000]):
        log = offpac.make_log(mdp, steps=steps, time_limit=limit, seed=seed)
        assert counted(log) == counted(log.drop(columns=["episode", "time"]))
        if limit != 1 and steps > 2:
            flat = log.drop(columns=["next_state", "episode", "time"])
            assert counted(log.drop(columns="next_state")) == counted(flat)


@pytest.mark.parametrize("word", ["NA", "NaN", "null", "<NA>", "None"])
def test_a_word_for_a_missing_value_is_a_label_only_if_the_user_says_so(word):
    for row in (f"a,{word},5,a", f"{word},x,5,a", f"a,x,5,{word}"):
        assert f"{word!r} may be a missing value" in refusal(table(LOG, "a,x,1,a", row))
    assert values(table(LOG, "a,x,1,a", f"a,{word},5,a"), na_is_label=True) == {"a": 50}
    assert values(table(f"{LOG},done", f"a,x,1,{word},1")) == {"a": 1}
    closing = table("episode,state,action,reward", "1,2,x,1", f"1,10,{word},NA")
    assert values(closing) == {"2": 1, "10": 0}


def test_labels_that_differ_in_case():
    log = table(LOG, "AA,x,0,AA", "aa,y,1,aa")
    assert "match_case=true" in refusal(log)
    assert values(log, match_case=True) == {"AA": 0, "aa": 10}
    assert values(log, match_case=False) == {"AA": 10}


@pytest.mark.parametrize(
    ("state", "following"),
    [("(0,1)", "(0, 1)"), ("[0 1]", "(0, 1)"), ("0.1", "0.10000000149011612"), ("3", "3.0")],
)
def test_two_spellings_of_a_state_are_one(state, following):
    assert list(values(table(LOG, f'"{state}",x,1,"{following}"')).values()) == [10]


def test_a_misspelt_next_state_is_refused():
    log = table(LOG, "working,run,0,brokn", "broken,wait,-100,broken")
    assert "'brokn' has no rows, and may be a misspelling of 'broken'" in refusal(log)
    assert values(log.replace("brokn", "sold"))["working"] == 0


def test_one_refusal_lists_everything():
    log = table("episode,state,action,reward,over", "1,a,NA,1,0", "1,A,go,1,0", "1,b,go,1,1")
    told = refusal(log, None)
    assert all(
        word in told for word in ("match_case", "na_is_label", "ends=", "'over'", "discount")
    )
    assert (
        counted(log, match_case=True, na_is_label=True, columns={"terminated": "over"}).n_states
        == 3
    )
