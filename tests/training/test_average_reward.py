"""Learning under the average reward, against closed forms and the certified solver."""

import numpy as np
import pytest

import endless
import offpac
from helpers import random_mdp, score
from offpac import InputError
from offpac.arrays import softmax_policy
from offpac.exact import gains
from offpac.exact.returns import returns_and_gaps

QUEUE = offpac.load_mdp("access-control")


def test_the_queue_has_its_published_gain_and_policy():
    best = offpac.solve(QUEUE)
    assert best.expected_return == pytest.approx(2.748, abs=5e-4)
    accepts = dict(zip(QUEUE.states, best.choices, strict=True))
    assert not any(accepts[f"({n}, 1)"] for n in range(11))
    assert all(accepts[f"({n}, 4)"] for n in range(1, 11))
    assert offpac.load_mdp("access-control:discount=0.9").criterion == "discounted"
    assert offpac.load_mdp("access-control", horizon=3).criterion == "horizon"


def test_one_server_earns_its_closed_form():
    """It is free at a choice with the chance that it came free after the last one."""
    mdp = offpac.load_mdp("access-control:1,0.25,[8]")
    assert offpac.solve(mdp).expected_return == pytest.approx(2)


@pytest.mark.parametrize("sharpness", [1, 300, 1e9])
def test_many_gains_agree_with_the_certified_ones(sharpness):
    rng = np.random.default_rng(0)
    sparse = [f"garnet:12,2,{successors},{seed}" for seed in range(2) for successors in (1, 2)]
    sources = [*sparse, random_mdp(0, masked=True, episodic=True), "grid", "access-control:3"]
    for source in [*sources, endless.rooms(), endless.survival(), endless.two_loops(2, 4)]:
        mdp = offpac.load_mdp(source, average=True)
        policies = softmax_policy(sharpness * rng.normal(size=(3, *mdp.mask.shape)), mdp.mask)
        exact = np.array([offpac.evaluate(mdp, policy).gain for policy in policies])
        assert gains.gains(mdp, policies)[0] == pytest.approx(exact, abs=1e-10)
        gaps = offpac.solve(mdp).expected_return - exact @ mdp.start
        assert returns_and_gaps(mdp, policies)[1] == pytest.approx(gaps, abs=1e-10)


@pytest.mark.parametrize("slip", [0, 1e-3, 1e-120, 1e-200])
@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_the_slowest_leak_into_a_trap_counts(slip, order):
    """It takes two slips in a row, whose chance may underflow."""
    home, edge, trap = order
    rows = [(home, 0, 1, home, 1), (home, 1, 1, edge, 1), (edge, 0, 1, home, 1)]
    rows += [(edge, 1, 1, trap, 1), (trap, 0, 1, trap, 0.25), (trap, 1, 1, trap, 0.25)]
    mdp = endless.averaged(3, 2, rows)
    gain, gap = returns_and_gaps(mdp, np.array([1 - slip, slip]) * mdp.mask)
    assert (gain, gap) == pytest.approx((0.25, 0.75) if slip else (1, 0))


def test_a_tiny_gap_keeps_its_digits():
    mdp = endless.averaged(1, 2, [(0, 0, 1, 0, 7), (0, 1, 1, 0, 4)])
    assert returns_and_gaps(mdp, np.array([[1, 1e-30]]))[1] * 1e30 == pytest.approx(3)


BAIT = [(0, 0, 1, 1, 500), (0, 1, 1, 2, 0), (1, 0, 1, 1, 1), (2, 0, 1, 2, 2)]


@pytest.mark.parametrize(
    "mdp",
    [QUEUE, endless.rescaled(QUEUE, 1e3, -1e9), endless.two_loops(), endless.averaged(3, 2, BAIT)],
)
def test_auto_learns_the_average(mdp):
    result = offpac.train(mdp, steps=500_000, seeds=1)
    assert score(result) > 0.95
    exact = offpac.evaluate(mdp, result.policies[0])
    assert result.final_return == pytest.approx(exact.expected_return)
    assert result.values[0] == pytest.approx(exact.gain)


@pytest.mark.filterwarnings("ignore:.*can be trapped")
@pytest.mark.parametrize(("preset", "steps"), [("auto", 2_000_000), ("differential-q", 1000)])
@pytest.mark.parametrize("pay", [1, -1])
def test_an_end_earns_nothing_from_then_on(preset, steps, pay):
    """So a prize for ending is declined if going on pays, and a fee is paid if going on costs."""
    rows = [(0, 0, 1, 0, pay), (0, 1, 1, 0, 10 * pay, True), (1, 0, 1, 1, -1)]
    mdp = endless.averaged(2, 3, [*rows, (0, 2, 1e-9, 1, -100), (0, 2, 1 - 1e-9, 0, -100)])
    assert offpac.train(mdp, preset, steps, 1, debug=steps <= 1000).final_return == max(pay, 0)


def test_differential_q_finds_the_gain_and_the_bias():
    """Staying pays 1, and a round trip 0 and then 4. So the gain is 2, and h(1) - h(0) = 2."""
    rows = [(0, 0, 1, 0, 1), (0, 1, 1, 1, 0), (1, 0, 1, 1, 1), (1, 1, 1, 0, 4)]
    result = offpac.train(
        endless.averaged(2, 2, rows),
        "differential-q",
        steps=4000,
        seeds=1,
        eval_every=4000,
        debug=True,
        snapshots=True,
        metrics=["critic_error"],
    )
    assert result.snapshots["critic.gain"][0, -1] == pytest.approx(2)
    assert result.q[0] - result.q[0, 0, 1] == pytest.approx(np.array([[-1, 0], [1, 2]]))
    assert result.series["critic_error"][0, -1] == pytest.approx(0)


class Even(offpac.parts.Agent):
    def init(self, setting):
        return {"seen": np.array([setting.average, setting.discount]), "mask": setting.mask}

    def probabilities(self, memory, step, out):
        out[:] = step.mask / step.mask.sum()

    def learn(self, memory, step):
        memory.seen[1] *= step.discount

    def policy(self, memory):
        return memory.mask / memory.mask.sum(1, keepdims=True)


def test_an_agent_is_told_of_the_average_and_scored_by_it():
    result = offpac.train(QUEUE, Even(), 5, 1, debug=True)
    assert result.memory["seen"].tolist() == [[1, 1]]
    assert result.final_return == pytest.approx(
        offpac.evaluate(QUEUE, result.policies[0]).expected_return
    )


def test_regret_is_what_the_bias_says_each_step_lost():
    def lost(tables):
        return tables.visits[0, 1] * 3

    mdp = endless.averaged(1, 2, [(0, 0, 1, 0, 7), (0, 1, 1, 0, 4)])
    series = offpac.train(
        mdp, "differential-q", 500, 1, metrics=["regret", lost], debug=True
    ).series
    assert series["regret"] == pytest.approx(series["lost"]) and series["lost"][0, -1] > 0


@pytest.mark.parametrize(
    ("mdp", "algorithm", "metric", "message"),
    [
        (QUEUE, "kl", (), "no limit under the average reward. Use 'auto'"),
        (QUEUE, "exact-natural", (), "no limit"),
        (QUEUE, "planner", (), "no limit"),
        ("riverswim", "differential-q", (), "average=True"),
        (offpac.load_mdp("chain:3", average=True), "auto", (), "nothing to learn"),
        (QUEUE, "auto", "mismatch", "'mismatch' is about a sum of rewards"),
        (endless.rooms(), "auto", "regret", "lose gain for good"),
    ],
)
def test_what_has_no_meaning_is_refused(mdp, algorithm, metric, message):
    with pytest.raises(InputError, match=message):
        offpac.train(mdp, algorithm, 10, 1, metrics=metric)


def test_a_learner_carries_on_under_the_average(tmp_path):
    learner = offpac.Learner("auto", 1, 2, average=True, debug=True)
    for _ in range(50):
        action = learner.act(0)
        learner.observe(0, action, 1e6 + action, 0, False)
    learner.save(tmp_path / "learner.npz")
    loaded = offpac.Learner.load(tmp_path / "learner.npz", debug=True)
    for each in (learner, loaded):
        each.observe(0, 1, 1e6 + 1, 0, False)
    assert np.array_equal(loaded.q, learner.q) and loaded.policy.tolist() == [[0, 1]]
    with pytest.raises(InputError, match="has no discount"):
        offpac.Learner("auto", 1, 2, 0.9, average=True)


def test_saved_results_say_that_they_are_averages(cli, no_report):
    assert "for each step" in cli("train access-control --steps 1000 --seeds 1 --out queue").out
    (result,) = offpac.load_results("queue")
    assert result.problem.average
    assert offpac.plot_curves(result).get_ylabel() == "reward for each step"
    assert offpac.plot_sensitivity([result], "mdp").get_ylabel() == "final reward for each step"
    run = {"mdp": "access-control", "steps": 1000, "seeds": 4}
    pair = offpac.sweep(run | {"grid": {"behavior.epsilon": [0.1, 0.2]}})
    (ax,) = offpac.compare(pair, metric="expected_return").figure().axes
    assert ax.get_ylabel() == "reward for each step"
