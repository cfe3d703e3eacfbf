import pickle
import warnings
from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import offpac
from offpac.errors import InputError


def machine(**terms):
    """State 1 lacks an action, and state 2, in which episodes may start, has none."""
    P = [[[0.5, 0.3, 0.2], [0.1, 0.9, 0]], [[0.6, 0.1, 0.3], [0, 0, 0]], [[0, 0, 0]] * 2]
    R = [[1, -2], [3, 0], [0, 0]]
    return offpac.MDP.from_arrays(P, R, 0.8, "state,action,next", [0.5, 0.3, 0.2], **terms)


MODELS = {
    "masked": machine,
    "horizon": lambda: machine(horizon=3, final_values=[4, -3, 20]),
    "noisy": lambda: offpac.load_mdp("gaussian-bandit"),
    "average": lambda: offpac.load_mdp("riverswim", average=True),
}


@pytest.mark.parametrize("observations", ["index", "one-hot", "coordinates", "random:3"])
@pytest.mark.parametrize("name", MODELS)
def test_gymnasium_finds_no_fault(name, observations):
    with warnings.catch_warnings(action="error"):
        check_env(MODELS[name]().to_env(observations))


@pytest.mark.parametrize("name", ["masked", "horizon"])
def test_a_learner_that_ignores_masks_earns_what_it_is_scored(name):
    mdp, rng = MODELS[name](), np.random.default_rng(0)
    env, returns = mdp.to_env(), []
    policy = rng.dirichlet([1, 1], len(env.observations))
    for episode in range(6000):
        (state, _), total, weight, ended = env.reset(seed=None if episode else 0), 0, 1, False
        while not ended:
            state, reward, ended, _, _ = env.step(int(rng.random() < policy[state, 1]))
            total, weight = total + weight * reward, weight * mdp.discount
        returns.append(total)
    played = env.as_played(policy)
    exact = offpac.evaluate(mdp, played.reshape(3, 3, 2) if mdp.horizon else played)
    assert abs(np.mean(returns) - exact.expected_return) < 4 * np.std(returns) / 6000**0.5
    scored = offpac.Result.from_policies(env, [0], [[played]])
    assert scored.final_return == pytest.approx(exact.expected_return, abs=1e-12)


def test_starts_transitions_and_noise_have_the_models_frequencies():
    env, count = machine().to_env(), 5000
    env.reset(seed=1)
    seen = Counter((int(env.reset()[0]), int(env.step(0)[0])) for _ in range(count))
    shares = [[seen[state, after] / count for after in range(3)] for state in range(3)]
    expected = np.array([[0.25, 0.15, 0.1], [0.18, 0.03, 0.09], [0, 0, 0.2]])
    assert (np.abs(shares - expected) <= 4 * np.sqrt(expected / count)).all()
    bandit = MODELS["noisy"]()
    env = bandit.to_env()
    env.reset(seed=1)
    rewards = np.array([env.reset() and env.step(1)[1] for _ in range(count)])
    standard = (rewards - bandit.reward[1]) / bandit.reward_sd[1]
    assert abs(standard.mean()) < 4 / count**0.5 and abs(standard.std() - 1) < 3 / count**0.5


def test_a_time_limit_truncates_and_a_horizon_terminates():
    def ends(env, steps):
        env.reset(seed=0)
        return [env.step(0)[2:4] for _ in range(steps)][-2:]

    river, going = offpac.load_mdp("riverswim"), (False, False)
    assert ends(river.to_env(), 1000) == [going, (False, True)]
    assert ends(river.to_env(time_limit=None), 1000) == [going, going]
    timed = offpac.load_mdp(river, horizon=4).to_env(time_limit=4)
    assert ends(timed, 4) == [going, (True, False)]
    with pytest.raises(gymnasium.error.ResetNeeded):
        timed.step(0)


def test_masks_are_shown_and_a_replaced_action_is_named():
    env = offpac.load_mdp(machine(), start=1).to_env()
    mask = env.reset(seed=0)[1]["action_mask"]
    assert mask.dtype == np.int8 and mask.tolist() == env.action_masks().tolist() == [1, 0]
    for wrong in -1, 2, 0.5, "0":
        with pytest.raises(InputError, match="from 0 to 1"):
            env.step(wrong)
    assert env.step(np.array(1))[4]["action"] == 0
    assert env.as_played([1, 1, 0])[:2].tolist() == [[0, 1], [1, 0]]


def test_copies_and_vectors_repeat_a_seeded_run():
    env = offpac.load_mdp("riverswim").to_env("random:2")
    env.reset(seed=5)
    twin, vector = (
        pickle.loads(pickle.dumps(env)),
        gymnasium.vector.SyncVectorEnv([env.spec.make] * 2),
    )
    vector.reset(seed=[5, 6])
    for _ in range(30):
        seen = env.step(1)[0]
        assert (seen == twin.step(1)[0]).all() and (seen == vector.step([1, 1])[0][0]).all()


@pytest.mark.parametrize("name", MODELS)
def test_the_model_comes_back_unless_a_wrapper_may_change_it(name):
    mdp = MODELS[name]()
    env = mdp.to_env("one-hot")
    assert offpac.load_mdp(gymnasium.wrappers.TimeLimit(env, 5)) == mdp
    assert offpac.load_mdp(env, horizon=2) == offpac.load_mdp(mdp, horizon=2)
    with pytest.raises(InputError, match="wrapper"):
        offpac.load_mdp(gymnasium.wrappers.TransformReward(env, abs))


def test_training_takes_the_models_discount_live_or_not():
    mdp, run = machine(), {"steps": 50, "seeds": 1, "debug": True}
    ours, theirs = (offpac.train(each, "q-learning", **run) for each in (mdp, mdp.to_env()))
    assert (ours.q == theirs.q).all() and ours.final_return == theirs.final_return
    live = offpac.train(mdp.to_env(), "q-learning", live=True, episodes=30, **run)
    assert live.is_live and live.problem.discount == 0.8
