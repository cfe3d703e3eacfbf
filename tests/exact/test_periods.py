"""Models whose outcomes change with the period."""

import io
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import offpac
from offpac.errors import InputError
from offpac.mdp.periods import unrolled
from offpac.sources.mdp import MDP

HEAD = "period,state,action,next_state,probability,reward"
SALE = "1,a,hold,a,1,0 / 1,a,sell early,z,1,9 / 2,a,sell late,z,1,20"
SEASONS = (
    "1-2,a,work,a,1,1 / 3 to 4,a,work,b,1,5 / all,a,rest,a,1,2 / all,b,rest,a,1,3 / 2,b,rest,b,1,7"
)


def table(rows, head=HEAD):
    text = "\n".join([head, *rows.split(" / ")])
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def load(rows, head=HEAD, **settings):
    return offpac.load_mdp(table(rows, head), **settings)


def random_case(seed):
    """A table, and each period's outcomes as {(state, action): [(p, next, reward, ends)]}."""
    rng = np.random.default_rng(seed)
    size, width, horizon = rng.integers(2, 5), rng.integers(1, 4), rng.integers(2, 7)
    rows, periods = [], [{} for _ in range(horizon + 2)]

    def add(text, held, state, action):
        chances = rng.multinomial(8, np.ones(3) / 3) / 8
        outcomes = [
            (p, int(rng.integers(size + 1)), rng.integers(1, 90) / 7 - 5.5, rng.random() < 0.2)
            for p in chances[chances > 0]
        ]
        rows.extend((text, state, action, to, p, r, ends) for p, to, r, ends in outcomes)
        for t in held:
            periods[t][state, action] = outcomes

    for state in range(size):
        for action in range(width):
            if (action == 0 and state > 0) or (action > 0 and rng.random() < 0.3):
                add("all" if seed % 2 else None, range(horizon + 2), state, action)
            cuts = np.unique([0, *rng.integers(1, horizon + 2, 3), horizon + 2]).tolist()
            for first, stop in pairwise(cuts):
                if state == action == 0 or rng.random() < 0.5:
                    text = f"{first + 1}-{stop}" if stop > first + 1 else stop
                    add(text, range(first, stop), state, action)
    rows.append(("all", 0, 0, size, 1.0, 0.0, False))  # never used, but it names the last state
    frame = pd.DataFrame(rows, columns=[*HEAD.split(","), "terminated"])
    frame = frame.sort_values("period", key=lambda column: column.notna(), kind="stable")
    final, discount = rng.normal(size=size + 1), [1.0, 0.9][seed % 3 == 0]
    mdp = offpac.load_mdp(
        frame, horizon=horizon, discount=discount, final_values=dict(enumerate(final))
    )
    return mdp, periods[:horizon], final


def induction(mdp, periods, final, policy=None):
    """Values and q in exact fractions. The last state has no rows, and so stays."""
    discount, last = Fraction(mdp.discount), len(final) - 1
    values, q = [list(map(Fraction, final))], np.full((len(periods), *mdp.mask.shape), -np.inf)
    for t in reversed(range(len(periods))):
        later, own = values[0], [{} for _ in final]
        for (state, action), outcomes in periods[t].items():
            column = mdp.actions.index(action)
            q[t, state, column] = own[state][column] = sum(
                Fraction(p) * (Fraction(r) + (0 if ends and to != last else discount * later[to]))
                for p, to, r, ends in outcomes
            )
        now = [
            max(each.values())
            if policy is None
            else sum(Fraction(policy[t, state, a]) * value for a, value in each.items())
            for state, each in enumerate(own[:last])
        ]
        values.insert(0, [*now, discount * later[last]])
    return np.array(values, float), q


@pytest.mark.parametrize("seed", range(15))
def test_agrees_with_exact_induction(seed):
    mdp, periods, final = random_case(seed)
    values, q = induction(mdp, periods, final)
    best = offpac.solve(mdp)
    assert np.abs(best.values - values).max() <= best.error_bound < 1e-11
    np.testing.assert_allclose(best.q, q, atol=1e-12)
    assert (best.margin >= 0).all()
    np.testing.assert_allclose(offpac.evaluate(mdp, best.policy).values, values, atol=1e-12)

    weights = np.random.default_rng(seed).random(q.shape) * np.isfinite(q)
    mixed = weights / np.maximum(weights.sum(2, keepdims=True), 1e-300)
    uniform = np.broadcast_to(offpac.load_policy("uniform", mdp), q.shape)
    assert ((uniform > 0) == np.isfinite(q)).all()
    batch = offpac.evaluate(mdp, np.stack([mixed, uniform]))
    for n, policy in enumerate([mixed, uniform]):
        values, q = induction(mdp, periods, final, policy)
        found = offpac.evaluate(mdp, policy)
        assert np.abs(found.values - values).max() <= found.error_bound
        assert np.abs(batch.values[n] - values).max() <= batch.error_bound
        np.testing.assert_allclose([found.q, batch.q[n]], [q, q], atol=1e-12)
    flat = offpac.solve(offpac.load_mdp(MDP._of(unrolled(mdp)), horizon=mdp.horizon))
    assert flat.expected_return == pytest.approx(best.expected_return, abs=1e-12)


def test_a_late_sale_needs_a_second_period():
    assert offpac.solve(load(SALE, horizon=1)).expected_return == 9
    both = load(SALE)
    assert (both.horizon, both.discount, offpac.solve(both).expected_return) == (2, 1, 20)
    assert offpac.solve(offpac.load_mdp(both, horizon=1)).expected_return == 9
    assert offpac.solve(load(SALE, discount=0.5)).expected_return == 10
    assert offpac.discount_range(load(SALE, discount=0.5)) == pytest.approx((0.45, 1))
    with pytest.raises(InputError, match="horizon of at most 2"):
        offpac.load_mdp(both, horizon=3)


def test_a_state_that_rests_for_one_period_goes_on():
    mdp = load("1,a,go,b,1,1 / 1-2,b,stay,b,1,0 / 3,b,stay,b,1,10")
    assert mdp.start.tolist() == [0.5, 0.5]
    assert offpac.solve(mdp).values[0].tolist() == [11, 10]


def test_states_of_later_periods_are_no_start_and_need_no_policy():
    mdp = load("1,a,go,b,1,1 / 2,b,go,c,1,2 / 2,b,run,c,1,4")
    assert mdp._start_text == "state 'a'"
    assert offpac.solve(mdp).choices.tolist() == [[0, -1, -1], [-1, 1, -1]]
    np.testing.assert_equal(offpac.solve(mdp).values[:2], [[5, np.nan, 0], [np.nan, 4, 0]])
    assert offpac.evaluate(mdp, {"a": "go", "b": "go"}).expected_return == 3
    batch = offpac.evaluate(mdp, [[[[1.0, 0], [1, 0], [0, 0]]]])
    np.testing.assert_equal(batch.values[0, :2], [[3, np.nan, 0], [np.nan, 2, 0]])
    assert offpac.discount_range(mdp) == (0, 1)
    listed = table("a,go / b,run", "state,action")
    assert offpac.evaluate(mdp, offpac.load_policy(listed, mdp)).expected_return == 5
    with pytest.raises(InputError, match="'b' has no rows for period 1, but is a start"):
        offpac.load_mdp(mdp, start="b")


def test_a_policy_must_keep_to_each_periods_actions():
    mdp = load(SALE)
    with pytest.raises(InputError, match="period 2: an unavailable action"):
        offpac.evaluate(mdp, {"a": "hold"})
    with pytest.raises(InputError, match="unavailable action"):
        offpac.evaluate(mdp, np.tile([1.0, 0, 0], (2, 1, 2, 1)))
    with pytest.raises(InputError, match="not available"):
        offpac.load_policy(table("1,a,sell late / 2,a,sell late", "period,state,action"), mdp)


@pytest.mark.parametrize(
    ("rows", "settings", "cause"),
    [
        ("0,a,go,a,1,1 / 1,a,go,a,1,2", {}, "first_period=0"),
        ("2025,a,go,a,1,1 / 2026,a,go,a,1,2", {}, "first_period=2025"),
        (",a,go,a,1,1 / 2026,a,go,a,1,2", {"horizon": 5}, "first_period=2026"),
        ("1,a,go,a,1,1 / 3,a,go,a,1,2", {}, "no row names period 2"),
        (",a,quit,z,1,0 / 1,a,go,a,1,1", {"horizon": 2}, "write 1\\+"),
        (",a,go,a,1,1 / 3,a,go,a,1,2", {}, "Give a horizon"),
        ("1,a,go,a,1,1 / 2+,a,go,a,1,2", {"discount": 0.9}, "Give a horizon"),
        (SALE, {"average": True}, "no long-run average"),
        ("1,a,go,b,1,1 / 1,b,go,a,1,1 / 2,a,go,a,1,1", {}, "'b' has no rows for period 2, but 'a'"),
        ("1,a,go,b,1,1 / 1,b,go,b,1,0 / 2,a,go,a,1,1", {}, "'b' has no rows for period 2"),
        ("1-3,a,go,a,1,1 / 3,a,go,a,1,2", {}, "period 3: this overlaps its rows for 1 to 3"),
        ("1-3,a,go,a,.5,1 / 1-2,a,go,z,.5,2", {}, "overlaps"),
        ("1,a,go,a,.5,1 / 2,a,go,z,.5,2", {}, "period 1: probabilities must sum to 1"),
        ("1.5,a,go,a,1,1", {}, "'1.5' is no period"),
        ("5-1,a,go,a,1,1", {}, "'5-1' is no period"),
        ("2025-01-05,a,go,a,1,1", {}, "turns a range into a date"),
        ("1,a,hold,a,1,0 / ,a,sell,z,1,9 / 2,a,hold,a,1,0", {}, "Fill the periods down"),
        ("99999999999,a,go,a,1,1", {}, "past the limit"),
    ],
)
def test_doubtful_periods_are_refused(rows, settings, cause):
    with pytest.raises(InputError, match=cause):
        load(rows, **settings)


def test_ages_are_counted_from_the_first_period():
    rows = "0-49,a,go,a,1,1 / 50\xa0to 59,a,go,a,1,10 / 60+,a,go,a,1,100"
    assert offpac.solve(load(rows, first_period=58, horizon=3)).expected_return == 120
    assert offpac.solve(load(rows, first_period=0, horizon=51)).expected_return == 60


def test_a_wide_table_has_periods_too():
    head = "period,state,well,dead,reward"
    mdp = load("1,well,C,0.1,1 / 2,well,C,0.5,1 / 3,well,0,1,1 / ,dead,0,1,0", head)
    assert offpac.solve(mdp).expected_return == pytest.approx(1 + 0.9 + 0.45)
    with pytest.raises(InputError, match="the row with a blank period would hold"):
        load(",well,0.5,0.5,1 / 2,well,,,", head, horizon=3)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("rows", [SEASONS, ",a,go,a,1,1 / 2,a,go,a,1,5"])
def test_every_table_format_is_read(tmp_path, suffix, rows):
    frame, path = table(rows), tmp_path / f"model{suffix}"
    if rows != SEASONS:
        frame["period"] = [np.nan, 2.0]
    if suffix in (".csv", ".tsv"):
        frame.to_csv(path, index=False, sep="," if suffix == ".csv" else "\t")
    else:
        (frame.to_excel if suffix == ".xlsx" else frame.to_parquet)(path, index=False)
    assert offpac.load_mdp(path, horizon=4) == load(rows, horizon=4)


@pytest.mark.parametrize("suffix", [".csv", ".npz"])
def test_saving_keeps_the_periods(tmp_path, suffix):
    open_ended = load("1,a,go,a,1,1 / 2+,a,go,a,1,2", horizon=1000)
    for mdp in [load(SALE, horizon=1), open_ended, *(random_case(seed)[0] for seed in range(4))]:
        mdp.save(tmp_path / f"model{suffix}")
        assert offpac.load_mdp(tmp_path / f"model{suffix}") == mdp
    assert len(open_ended.reward) == 2
    assert open_ended != load("1-2,a,go,a,1,1 / 3+,a,go,a,1,2", horizon=1000)
    stored = offpac.load_mdp(Path(__file__).parents[1] / "data" / f"model-period-v3{suffix}")
    assert stored == load(SEASONS, horizon=4)


def test_the_command_compares_a_policy_and_writes_the_page(tmp_path, cli):
    table("1,a,go,b,1,1 / 2,b,go,c,1,2 / 2,b,run,c,1,4").to_csv(tmp_path / "m.csv", index=False)
    printed = cli("solve m.csv --policy uniform --out o").out
    assert "Your policy:    4 (1 below the optimum)" in printed
    written = pd.read_csv(tmp_path / "o" / "values.csv").dropna(subset="best_action")
    assert written[["period", "state", "value"]].to_numpy().tolist() == [[1, "a", 5], [2, "b", 4]]
    mdp = offpac.load_mdp(tmp_path / "m.csv")
    policy = offpac.load_policy(tmp_path / "o" / "policy.csv", mdp)
    assert offpac.evaluate(mdp, policy).expected_return == 5


def test_other_tools_follow_the_periods_or_refuse():
    mdp = load(SALE)
    best = offpac.solve(mdp)
    env = mdp.to_env()
    env.reset(seed=0)
    assert [env.step(action)[1] for action in (0, 2)] == [0, 20]
    scored = offpac.Result.from_policies(mdp, [0], [[best.policy]])
    assert scored.series["expected_return"].tolist() == [[20]]
    for refused in (
        mdp.to_arrays,
        lambda: mdp.expected_reward,
        lambda: offpac.stationary_distribution(mdp, {"a": "hold"}),
        lambda: offpac.make_log(mdp, steps=10),
        lambda: offpac.solve(mdp, entropy=0.1),
    ):
        with pytest.raises(InputError, match="period"):
            refused()
