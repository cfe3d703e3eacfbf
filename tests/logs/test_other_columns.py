"""A column with no role is refused if it could change the answer, whatever it is called."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import offpac
from helpers import random_mdp
from logs.log_reading import LOG, counted, refusal, table, total, values


def decisions(action, reward, state="s", **more):
    return pd.DataFrame({"state": state, "action": action, "reward": reward, **more})


def harmless(log, generator):
    """The log with columns that have nothing to do with it."""
    n = len(log)
    return log.assign(
        number=np.arange(n) + 1001,
        ticket=[f"T{i}" for i in generator.permutation(n)],
        account=generator.integers(10**6, size=n),
        region=generator.choice(["north", "south", "east", "west"], n),
        note=generator.choice(["", "checked", "see report"], n, p=[0.9, 0.07, 0.03]),
        logged_at=pd.date_range("2024-01-01", periods=n, freq="h"),
        month=np.arange(n) // 30 + 1,
        crew=np.arange(n) // 8 % 3 + 1,
        heat=generator.normal(size=n),
        amount=generator.lognormal(size=n).round(2),
        age=generator.integers(18, 90, size=n),
        state_name=log.state.map("s{}".format),
    )


def is_refused(log, discount, **options):
    try:
        counted(log, discount, **options)
    except offpac.InputError:
        return True
    return False


def test_harmless_columns_seldom_raise_a_question():
    refused = []
    for seed in range(96):
        generator, n = np.random.default_rng(seed), [60, 300, 1500][seed % 3]
        if seed % 2:
            state, chance = generator.integers(4, size=n), generator.uniform(0.1, 0.9, 4)
            noise = [generator.normal(size=n), generator.random(n) < 0.03, generator.pareto(1.5, n)]
            log = decisions(
                1 * (generator.random(n) < chance[state]), 1.0 * noise[seed // 6 % 3], state
            )
            refused.append(is_refused(harmless(log, generator), None))
        else:
            log = offpac.make_log(
                random_mdp(seed, episodic=True), steps=n, time_limit=15, seed=seed
            )
            dropped = [[], ["next_state"], ["episode", "time", "next_state"]][seed // 6 % 3]
            log = log.drop(columns=[*dropped, "behavior_probability"])
            refused.append(is_refused(harmless(log, generator), 0.9))
    assert sum(refused) <= 2


def test_hundreds_of_harmless_columns_raise_none():
    generator = np.random.default_rng(0)
    log = decisions(generator.integers(2, size=500), 0.0)
    noise = pd.DataFrame(generator.normal(size=(500, 300))).add_prefix("x")
    log = pd.concat([log.assign(reward=noise.sum(axis=1)), noise], axis=1)
    assert counted(log, None) == counted(log[["state", "action", "reward"]], None)


@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("episode_over", "0 1"), ("q7", "no yes"), ("Ende", "False True"), ("alive", "1.0 0.0"),
        ("discount", "0.9 0"), ("g", "0.99 0.0"), ("step_type", "0 2"), ("is_first", "1 0"),
    ],
)  # fmt: skip
def test_flags_need_a_role_where_nothing_says_how_episodes_end(name, cells, repeats):
    first, second = cells.split()
    log = table(f"{LOG},{name}", *[f"a,go,1,b,{first}", f"b,go,10,a,{second}"] * repeats)
    assert f"{name!r} has no role, and could mark where episodes end" in refusal(log)
    assert values(log, columns={"ignore": name})["a"] == pytest.approx(52.631579)
    assert values(log.assign(terminated=log.state == "b"))["a"] == 10


def test_a_flag_that_is_always_set_and_discounts_that_are_never_zero():
    assert "'over' has no role" in refusal(table(f"{LOG},over", "a,go,1,a,true"))
    assert "'g' has no role" in refusal(table(f"{LOG},g", "a,go,1,b,0.9", "b,go,1,a,0.5"))
    assert values(table(f"{LOG},version,seed", *["a,go,1,a,1,0"] * 50)) == {"a": 10}


@pytest.mark.parametrize("cells", [(0, 1), (1, 0), ("offen", "zu")])
@pytest.mark.parametrize("dropped", [[], ["episode", "time"], ["next_state"]])
def test_an_end_that_only_the_rows_show(cells, dropped):
    log = offpac.make_log(random_mdp(1, episodic=True), steps=600).drop(columns=dropped)
    log["x"] = np.where(log.terminated, cells[1], cells[0])
    assert counted(log) == counted(log.drop(columns="x"))
    assert "'x' has no role" in refusal(log.drop(columns=["terminated", "truncated"]))


def test_a_flag_on_some_last_rows_needs_a_role_whatever_ends_says():
    log = table(
        "episode,state,action,reward,died", "1,a,x,1,0", "1,a,x,1,1", "2,a,x,1,0", "2,a,x,1,0"
    )
    for ends in ("truncated", "terminated"):
        assert "'died' has no role" in refusal(log, ends=ends)


def test_a_time_limit_under_another_name_in_a_flat_buffer():
    log = offpac.make_log("riverswim", steps=3000, time_limit=40)
    flat = log[["state", "action", "reward", "terminated"]]
    for marks in (log.truncated, log.time == 0):
        assert "'x' has no role" in refusal(flat.assign(x=marks))


@pytest.mark.parametrize("name", ["sample_weight", "w", "Gewicht"])
@pytest.mark.parametrize("sizes", [(1, 1), (3, 2), (100, 90), (20_000, 300)])
@pytest.mark.parametrize("weights", [(1, 10), (0.2, 0.5), (900, 100)])
def test_a_weight(name, sizes, weights):
    log = decisions("go", np.repeat([1, 0], sizes), **{name: np.repeat(weights, sizes)})
    told = refusal(log.sample(frac=1, random_state=0), None)
    assert f"{name!r} has no role, and would change the answer if it were a weight" in told
    assert total(log, None, columns={"ignore": name}) == pytest.approx(sizes[0] / sum(sizes), 1e-5)


def test_weights_of_strata_counts_of_transitions_and_uneven_weights():
    generator = np.random.default_rng(0)
    stratum, action = generator.integers(2, size=(2, 1000))
    log = decisions(action, generator.normal(size=1000) + stratum)
    assert "a weight" in refusal(log.assign(w=1 + 9 * stratum), None)
    log["reward"] = stratum
    assert "a weight" in refusal(
        log.assign(w=(1 + 9 * stratum) * generator.uniform(1, 2, 1000)), None
    )
    assert "a weight" in refusal(table(f"{LOG},n", "a,go,1,a,70", "a,go,1,b,30", "b,go,0,b,12"))


@pytest.mark.parametrize("name", ["treatment_cost", "c"])
@pytest.mark.parametrize("n", [1, 4, 300])
def test_a_column_that_the_action_determines(name, n):
    log = decisions(["none", "voucher"] * n, [10, 12] * n, **{name: [0, 5] * n})
    assert f"{name!r} has no role, and is set by the action" in refusal(log, None)


def test_a_cost_that_varies_under_one_action_or_by_state():
    generator = np.random.default_rng(0)
    state, action = generator.integers(2, size=(2, 400))
    log = decisions(action, generator.normal(size=400) + action, state)
    for cost in (
        action * generator.uniform(4, 6, 400),
        (1 + action) * (2 + 3 * state),
        np.where(action, 5, np.nan),
    ):
        assert "is set by the action" in refusal(log.assign(c=cost), None)


def confounded(n, kind, seed=0):
    """The action does nothing, but is mostly taken where `x` makes the reward high."""
    generator = np.random.default_rng(seed)
    state, x = generator.integers(3, size=n), generator.normal(size=n)
    high = {"bend": np.abs(x) > 0.7, "by state": (x > 0) == (state == 0)}.get(kind, x > 0)
    action = high if kind == "rule" else generator.random(n) < np.where(high, 0.8, 0.2)
    cells = {
        "flag": high,
        "text": np.where(high, "ward 1", "ward 2"),
        "id": 2 * generator.integers(20, size=n) + high,
        "gaps": np.where(high, np.nan, x),
        "words": np.where(generator.random(n) < 0.05, "unknown", x.astype(str)),
    }.get(kind, x)
    reward = (x if kind == "rule" else high) + generator.normal(size=n) / 2
    return decisions(1 * action, reward, state, x=cells)


@pytest.mark.parametrize("n", [300, 20_000])
@pytest.mark.parametrize(
    "kind", ["number", "flag", "text", "id", "gaps", "words", "bend", "by state", "rule"]
)
def test_a_cause(kind, n):
    assert "'x' has no role" in refusal(confounded(n, kind), None)


def test_the_roles_that_settle_a_cause(cli):
    log = confounded(4000, "text")
    assert offpac.fit(log, columns={"ignore": "x"}).verdict == "better"
    assert offpac.fit(log, columns={"state": ["state", "x"]}).verdict == "unclear"
    assert "The context 'x' goes with" in refusal(log, None, columns={"context": "x"})
    log.assign(y=np.arange(4000) % 7).to_csv("log.csv", index=False)
    assert "--column ignore=x" in cli("fit log.csv").err
    assert cli("fit log.csv --column ignore=x --column context=y").status == 0


def test_columns_that_bear_on_only_the_outcomes_or_only_the_actions_are_harmless():
    generator, n = np.random.default_rng(0), 20_000
    age, score, member = (
        generator.integers(20, 70, n),
        generator.normal(size=n),
        generator.random(n) < 0.3,
    )
    clerk = generator.integers(3, size=n)
    action = 1 * (generator.random(n) < 0.3 + 0.2 * clerk)
    log = decisions(action, action + age / 10 + score + member + generator.normal(size=n))
    more = log.assign(age=age, score=score, member=member, clerk=clerk)
    assert counted(more, None) == counted(log, None)


def test_a_column_that_comes_after_the_action_looks_like_a_cause_unless_propensities_are_logged():
    generator = np.random.default_rng(0)
    action = generator.integers(2, size=5000)
    visit = generator.random(5000) < 0.1 + 0.2 * action
    log = decisions(action, visit * generator.exponential(size=5000), visit=visit)
    assert "If not, leave it out with --column ignore=visit" in refusal(log, None)
    assert offpac.fit(log.assign(propensity=0.5)).verdict == "better"


def test_a_part_of_the_state_that_carries_the_actions_effect():
    action = np.random.default_rng(0).integers(2, size=500)
    charged = np.append(0, action[:-1])
    log = decisions(
        action, 3 * charged - action, y=charged, next_state="s", done=False, propensity=0.5
    )
    assert "'y' has no role, and goes with" in refusal(log)


@pytest.mark.parametrize("name", ["customer", "Kunde"])
def test_an_id_in_a_tiny_log(name):
    log = table(
        f"{name},t,state,action,reward", "x,1,a,go,1", "x,2,b,go,10", "y,3,a,go,1", "y,4,b,go,10"
    )
    assert f"{name!r} has no role, and divides the rows" in refusal(log, ends="terminated")
    assert values(log, columns={"episode": name}, ends="terminated") == {"a": 10, "b": 10}


@pytest.mark.parametrize("in_turns", [False, True])
@pytest.mark.parametrize(("steps", "limit"), [(1000, 50), (25_000, 50), (6000, 4)])
def test_an_id_in_a_long_log(in_turns, steps, limit):
    log = offpac.make_log(
        "wet-chicken" if limit == 50 else "riverswim", steps=steps, time_limit=limit
    )
    log = log.sort_values("time", kind="stable") if in_turns else log
    log = log[["state", "action", "reward"]].assign(pump=log.episode, time=range(len(log)))
    assert "'pump' has no role, and divides the rows" in refusal(log, ends="truncated")


def test_episodes_numbered_afresh_in_each_run():
    rows = [f"{r},{e},{step}" for r in "pq" for e in range(30) for step in ("a,go,1", "b,go,10")]
    log = table("run,episode,state,action,reward", *rows)
    assert "'run' has no role" in refusal(log, ends="terminated")
    assert values(log, columns={"episode": ["run", "episode"]}, ends="terminated")["a"] == 10


@pytest.mark.parametrize("times", [[2, 1, 3], ["2024-02-01", "2024-01-01", "2024-03-01"]])
def test_a_time_under_another_name(times):
    log = table("episode,state,action,reward", "1,b,go,10", "1,a,go,1", "1,b,go,10").assign(
        when=times
    )
    assert "'when' has no role, and puts the rows in another order" in refusal(
        log, ends="terminated"
    )
    assert total(log.sort_values("when"), ends="terminated") == total(
        log, ends="terminated", columns={"time": "when"}
    )


@pytest.fixture
def shared():
    folder = Path(os.environ.get("OFFPAC_MDPS", "absent")).parent / "logs"
    if not folder.is_dir():
        pytest.skip("There is no folder `logs` beside the one that OFFPAC_MDPS names.")
    return folder


def test_rusts_buses(shared):
    columns = {"episode": "bus", "state": "mileage_bin", "action": "job"}
    best = total(shared / "bus-engines.csv", 0.999, columns=columns, ends="truncated")
    assert best == pytest.approx(-173.7, abs=0.05)


@pytest.mark.parametrize("state", ["channel", "newbie", "history_segment"])
def test_hillstroms_emails(shared, state):
    log = pd.read_csv(shared / "hillstrom.csv.gz")
    columns = {"state": state, "action": "segment", "reward": "spend"}
    assert refusal(log, None, columns=columns).count("has no role") == 2
    mdp = counted(log, None, columns=columns | {"ignore": ["visit", "conversion"]})
    mens = [mdp.actions.index("Mens E-Mail")] * mdp.n_states
    gain = offpac.evaluate(mdp, np.eye(3)[mens]).expected_return - log.spend.mean()
    assert gain == pytest.approx(0.372, abs=0.01)
