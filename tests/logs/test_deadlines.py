"""A horizon that is given, one that a log plainly has, and logs that only seem to have one."""

import logging

import numpy as np
import pandas as pd
import pytest

import offpac
from logs.log_reading import counted, refusal, table
from offpac.logs.reading.reader import read_log


def tickets(episodes=5000, days=5, seed=0):
    """A ticket is offered at a random price each day, until it sells or the days run out."""
    generator = np.random.default_rng(seed)
    choice = generator.integers(3, size=(episodes, days))
    sold = generator.random(choice.shape) < np.array([0.6, 0.25, 0.08])[choice]
    episode, day = np.nonzero(sold.cumsum(1) - sold == 0)
    price = np.array([60, 100, 200])[choice[episode, day]]
    reward = price * sold[episode, day]
    return pd.DataFrame({"episode": episode, "state": "unsold", "action": price, "reward": reward})


@pytest.mark.parametrize("episodes", [200, 5000])
def test_a_plain_deadline_is_found(episodes, caplog):
    with caplog.at_level(logging.INFO, "offpac"):
        log = read_log(tickets(episodes), None, ends="terminated")
    assert (log.horizon, log.states) == (5, ["unsold"])
    assert "read as a deadline" in caplog.text


def test_the_model_of_a_log_with_a_deadline_has_that_horizon():
    mdp, best = counted(tickets(20_000), None, ends="terminated"), 0
    for _ in range(5):
        best = max(p * price + (1 - p) * best for p, price in [(0.6, 60), (0.25, 100), (0.08, 200)])
    assert mdp.horizon == 5
    assert offpac.solve(mdp).expected_return == pytest.approx(best, rel=0.03)


def test_a_model_cannot_pool_steps_whose_outcomes_differ():
    log = table("episode,state,action,reward", *[f"{e},s,go,{r}" for e in range(50) for r in "009"])
    assert "outcomes depend on the step" in refusal(log, ends="terminated")


def test_lengths_that_are_left_to_chance_show_no_deadline():
    for seed in range(60):
        generator = np.random.default_rng(seed)
        lengths = generator.geometric([0.05, 0.5, 0.95][seed % 3], [20, 1000][seed % 2])
        log = {"episode": np.repeat(np.arange(len(lengths)), lengths)}
        frame = pd.DataFrame(log).assign(state="s", action="go", reward=1)
        assert read_log(frame, ends="terminated").horizon is None


def test_ends_that_the_state_explains_or_a_time_limit_makes_are_no_deadline():
    rows = [f"{e},{s},go,1" for e in range(300) for s in "abcd"[e % 100 == 0 :]]
    assert read_log(table("episode,state,action,reward", *rows), ends="terminated").horizon is None
    assert read_log(offpac.make_log("riverswim", steps=3000, time_limit=10)).horizon is None
    log = tickets()
    cut = (log.groupby("episode").cumcount() == 4) & (log.reward == 0)
    assert read_log(log.assign(terminated=log.reward > 0, truncated=cut)).horizon is None


def test_a_given_horizon_ends_the_episodes_that_reach_it():
    log = tickets(300)
    read = read_log(log.assign(terminated=log.reward > 0), None, horizon=5)
    assert (read.horizon, len(read), read.terminated.sum()) == (5, len(log), 300)
    assert "ends=terminated" in refusal(log, None, horizon=5)
    assert "more steps than the horizon of 4" in refusal(log, None, horizon=4, ends="terminated")
    assert read_log(log, None, horizon=9, ends="terminated").horizon == 9


@pytest.mark.parametrize("horizon", [0, 2.5, "soon", True])
def test_a_horizon_is_a_count(horizon):
    assert "horizon" in refusal(tickets(10), horizon=horizon)


def test_a_horizon_needs_rows_in_order():
    log = offpac.make_log("riverswim", steps=500, time_limit=5).drop(columns=["episode", "time"])
    assert "in order" in refusal(log.sample(frac=1, random_state=0), horizon=5)
