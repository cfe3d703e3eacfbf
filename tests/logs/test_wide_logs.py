"""A state of many columns, of none, or with gaps, and the columns that lie beside it."""

import numpy as np
import pandas as pd
import pytest

import offpac
from logs.log_reading import counted, refusal, table
from offpac.logs.reading.reader import read_log

STATE = {"state": ["age", "income", "plan"]}


def customers(n=2000, seed=0):
    """Single decisions, which the age steers and which it pays for."""
    generator = np.random.default_rng(seed)
    age = generator.uniform(20, 70, n)
    return pd.DataFrame(
        {
            "age": age,
            "income": np.where(generator.random(n) < 0.1, np.nan, generator.lognormal(size=n)),
            "plan": generator.choice(["basic", "full", ""], n),
            "action": np.where(
                generator.random(n) < 1 / (1 + np.exp(4.5 - age / 10)), "call", "wait"
            ),
            "reward": age / 10 + generator.normal(size=n),
        }
    )


def visits(episodes=200, steps=3):
    log = customers(episodes * steps)
    return log.assign(episode=log.index // steps, terminated=log.index % steps == steps - 1)


def read(log, discount=None, **options):
    return read_log(log, discount, **{"columns": STATE, **options})


@pytest.mark.parametrize("gap", ["", "NA", "null", "#N/A"])
def test_many_columns_are_kept_as_logged_and_have_no_labels(gap, tmp_path):
    frame = customers()
    frame.to_csv(tmp_path / "log.csv", index=False, na_rep=gap)
    for log in map(read, (frame, tmp_path / "log.csv")):
        assert (log.is_tabular, log.states, log.horizon) == (False, ["all"], None)
        assert not log.state.any() and not log.next_state.any()
        np.testing.assert_array_equal(log.readings["income"], frame.income)
        assert list(log.readings["plan"]) == list(frame.plan)
        assert log.headers == STATE | {"action": ["action"], "reward": ["reward"]}


def test_a_typo_among_numbers_is_refused_by_its_place():
    frame = customers().astype({"age": str})
    frame.loc[1500, "age"] = "4o.5"
    with pytest.raises(offpac.InputError, match=r"row 1500: .*'4o.5' is not a number"):
        read(frame)


def test_texts_that_differ_in_case_are_asked_about():
    frame = customers()
    typed = frame.assign(plan=frame.plan.mask(frame.index < 50, frame.plan.str.upper()))
    with pytest.raises(offpac.InputError, match="differ only in case"):
        read(typed)
    assert list(read(typed, match_case=False).readings["plan"]) == list(frame.plan)


def test_ids_and_binned_readings_are_counted():
    frame = customers()[["age", "action", "reward"]]
    binned = read_log(frame, None, bins={"age": 10})
    assert binned.is_tabular and len(binned.states) == 5
    np.testing.assert_array_equal(binned.readings["age"], frame.age)
    ids = read_log(frame.assign(age=frame.index // 2), None, columns={"state": "age"})
    assert ids.is_tabular and ids.readings["age"][-1] == 999


def test_a_gap_in_a_counted_state_is_a_value_of_its_own():
    rows = ["1,x,go,1", ",x,go,2", "NA,x,go,4", "1,,go,5", ",,go,6"]
    log = read_log(table("n,kind,action,reward", *rows), None, columns={"state": ["n", "kind"]})
    labels = [log.states[state] for state in log.state]
    assert labels == ["(1, x)", '("", x)', '("", x)', '(1, "")', '("", "")']
    np.testing.assert_array_equal(log.readings["n"], [1, np.nan, np.nan, 1, np.nan])


def test_short_episodes_are_put_in_order_and_must_chain():
    frame = visits().assign(time=lambda log: log.index % 3)
    for name in STATE["state"]:
        frame[f"next_{name}"] = frame.groupby("episode")[name].shift(-1)
    shuffled = frame.sample(frac=1, random_state=0)
    log = read(shuffled)
    assert (log.is_tabular, log.horizon) == (False, 3)
    np.testing.assert_array_equal(log.stage, shuffled.time.to_numpy()[log.row])
    np.testing.assert_array_equal(log.readings["age"], shuffled.age.to_numpy()[log.row])
    with pytest.raises(offpac.InputError, match="its episode's next row"):
        read(frame.drop(index=4))


def test_one_unfinished_episode_is_left_out():
    assert len(read(visits()[:-1])) == 597


@pytest.mark.parametrize("frame", [visits(10, 100), visits().assign(terminated=False)])
def test_a_long_running_log_needs_bins(frame):
    with pytest.raises(offpac.InputError, match="--bin age=q5 --bin income=q5"):
        read(frame, 0.9)
    assert read(frame, 0.9, bins={"age": "q2", "income": "q2"}).is_tabular


def test_a_model_needs_bins_only_for_fine_readings():
    assert "--bin age=q5" in refusal(customers(), None, columns=STATE)
    coarse = customers().assign(age=lambda log: log.age // 1, income=lambda log: log.index % 3)
    assert not read(coarse).is_tabular
    assert counted(coarse, None, columns=STATE).n_states > 400


def test_single_decisions_keep_their_customers():
    log = read(visits(), one_step=True)
    assert log.terminated.all() and np.array_equal(log.unit, np.arange(600) // 3)


def test_a_log_may_have_no_state_unless_a_column_could_be_it():
    frame = customers().assign(action=lambda log: log.index % 2, ticket=lambda log: log.index + 70)
    log = read_log(frame.drop(columns="age"), None)
    assert (log.states, log.readings, log.is_tabular) == (["all"], {}, True)
    assert "'age' has no role, and could be the state" in refusal(frame, None)
    assert "could be the state" in refusal(table("Condition,action,reward", "a,x,1", "b,x,2"), None)
    assert "no column 'state'" in refusal(table("now,action,reward,next_state", "a,x,1,a"))


def is_refused(frame, columns):
    try:
        read(frame, columns=columns)
    except offpac.InputError as error:
        assert "has no role" in str(error)
        return True
    return False


@pytest.mark.parametrize("columns", [STATE, {"state": "plan", "context": ["age", "income"]}])
def test_columns_that_only_follow_the_known_ones_seldom_raise_a_question(columns):
    refused = 0
    for seed in range(20):
        frame, generator = customers([500, 4000][seed % 2], seed), np.random.default_rng(seed + 99)
        more = frame.assign(
            plan=frame.plan.replace("", "trial"),
            ticket=generator.permutation(len(frame)),
            region=generator.choice(list("nesw"), len(frame)),
            tenure=frame.age + generator.normal(size=len(frame)) * 5,
            senior=np.where(frame.age > 55, "senior", "junior"),
            months=frame.age * 12,
        )
        refused += is_refused(more, columns)
    assert refused <= 1


@pytest.mark.parametrize("steer", [lambda a, b: a * b, lambda a, b: 3.0 * (a > 0.5)])
def test_a_threshold_or_an_interaction_of_known_columns_makes_no_other_a_cause(steer):
    generator = np.random.default_rng(0)
    a, b, noise = generator.normal(size=(3, 5000))
    action = 1 * (steer(a, b) > generator.logistic(size=5000))
    frame = pd.DataFrame({"a": a, "b": b, "action": action, "reward": steer(a, b) + noise})
    assert not is_refused(frame.assign(both=a + b, high=a > 0.5), {"state": ["a", "b"]})


def test_a_cause_beyond_the_known_columns_is_refused_until_it_has_a_role():
    frame, generator = customers(), np.random.default_rng(1)
    trained = frame.action == "call"
    frame["earned"] = generator.normal(size=len(frame)) - trained + frame.age / 10
    frame["reward"] += frame.earned
    with pytest.raises(offpac.InputError, match=r"'earned' has no .*state=.*context=.*ignore="):
        read(frame)
    assert is_refused(frame, {"context": STATE["state"]})
    assert list(read(frame, columns=STATE | {"context": "earned"}).context) == ["earned"]


def test_a_model_is_refused_where_actions_and_outcomes_drift_together():
    generator, time = np.random.default_rng(0), np.linspace(0, 1, 4000)
    action, noise = 1 * (generator.random(4000) < 0.1 + 0.8 * time), generator.normal(size=4000)
    frame = pd.DataFrame({"state": "s", "action": action, "reward": noise, "time": time})
    assert counted(frame, None, one_step=True).n_states == 1
    drifting = frame.assign(reward=noise + time)
    assert "The time goes with" in refusal(drifting, None, one_step=True)
    assert len(read_log(drifting, None, one_step=True)) == 4000
