"""On small models, exact actors and `corrected` solve in lanes. `debug=True` does not."""

import numpy as np
import pytest

import offpac
from helpers import random_mdp
from offpac.engine.lane_chains import lane_chains
from offpac.engine.lane_ratios import lane_ratios
from offpac.exact.linear import chains_of
from offpac.experiments.expansion import make_experiment

pytestmark = pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")


def two_wells(slip):
    """At discount 1, the one way out is to slip four times running. State 5 loops, unreached."""
    moves = np.zeros((6, 2, 6))
    for state in range(4):
        moves[state, :, state + 1] = slip, 2 * slip
        moves[state, :, 0] = 1 - slip, 1 - 2 * slip
    moves[4, :, 4] = moves[5, :, 5] = 1
    rewards, ends = np.zeros((6, 2)), np.zeros((6, 2, 6), dtype=bool)
    rewards[3], ends[3, :, 4] = -1, True
    return offpac.MDP.from_arrays(
        moves, rewards, 1.0, layout="state,action,next", terminated=ends, start=np.eye(6)[0]
    )


MODELS = {
    "masked": lambda: random_mdp(0, 9, 3, masked=True),
    "dense": lambda: offpac.load_mdp("garnet:23"),
    "grid": lambda: offpac.load_mdp("grid:S.../..../...G", discount=1),
    "myopic": lambda: offpac.load_mdp("chain:4", discount=0),
    "closed classes": lambda: two_wells(0.25),
}
ALGORITHMS = [
    *((f"exact-{name}", {}) for name in ("gradient", "kl", "soft", "natural", "weighted")),
    ("exact-natural", {"regularizer": "soft-values"}),
    ("exact-weighted", {"actor.weighting": "occupancy", "regularizer": "kl"}),
    ("exact-weighted", {"actor.weighting": "stationary"}),
]


def solver_of(mdp):
    (cell,) = make_experiment({"mdp": mdp, "algorithm": "exact-gradient"}, "").cells
    return lane_chains(cell.plan.recipe)


@pytest.mark.parametrize("model", MODELS)
def test_steps_in_lanes_are_those_of_numpy(model):
    mdp = MODELS[model]()
    assert solver_of(mdp)
    for name, settings in ALGORITHMS:
        algorithm = offpac.algorithm(name, settings)
        fast, plain = (
            offpac.train(mdp, algorithm, 4, 5, eval_every=3, debug=debug) for debug in (False, True)
        )
        np.testing.assert_allclose(fast.theta, plain.theta, 1e-11, 1e-11, err_msg=name)
        np.testing.assert_allclose(fast.q, plain.q, 1e-11, 1e-11, err_msg=name)


@pytest.mark.parametrize("spec", ["chain:8", "garnet:23", "riverswim", "grid:S.../..../...G"])
@pytest.mark.parametrize("scale", [1, 30, 300])
def test_distributions_keep_their_tiny_entries(spec, scale):
    mdp = offpac.load_mdp(spec)
    logits = scale * np.random.default_rng(0).normal(size=(7, *mdp.mask.shape))
    policies = offpac.arrays.softmax_policy(logits, mdp.mask)
    for method in ("visits", "stationary"):
        found, wanted = (
            getattr(chains, method)(policies, mdp.start)
            for chains in (solver_of(mdp), chains_of(mdp))
        )
        np.testing.assert_allclose(found, wanted, 1e-12, 1e-280)


@pytest.mark.parametrize("slip", [1e-3, 1e-30, 1e-70])
def test_a_chain_that_barely_leaks_has_its_closed_form(slip):
    moves = np.zeros((4, 1, 4))
    moves[:, 0, 0], moves[[0, 1, 2], 0, [1, 2, 3]] = [1 - slip] * 3 + [1], slip
    ends = np.zeros((4, 1, 4), dtype=bool)
    ends[3] = True
    mdp = offpac.MDP.from_arrays(
        moves, -np.ones((4, 1)), 1.0, layout="state,action,next", terminated=ends
    )
    visits = solver_of(mdp).visits(np.ones((4, 1)), np.eye(4)[0])
    np.testing.assert_allclose(visits, slip ** np.arange(-3.0, 1), 1e-13)


def test_a_run_depends_on_neither_its_neighbours_nor_its_pauses():
    """The runs' soft advantages leave the compiled steps at different times, as pi underflows."""
    settings = {"regularizer": "soft-values", "regularizer.weight": 1e-4, "actor.step_size": 100}
    algorithm = offpac.algorithm("exact-natural", settings | {"actor.init_scale": 600})
    mdp = MODELS["masked"]()
    together = offpac.train(mdp, algorithm, 12, 6, eval_every=12)
    plain = offpac.train(mdp, algorithm, 12, 6, eval_every=12, debug=True)
    assert (together.policies[:, mdp.mask] == 0).any()
    np.testing.assert_allclose(together.theta, plain.theta, 1e-9)
    for seed in (1, 5):
        alone = offpac.train(mdp, algorithm, 12, [seed], eval_every=1)
        np.testing.assert_array_equal(alone.theta[0], together.theta[seed])


def test_only_the_cells_that_solve_in_lanes_have_new_keys():
    def moved(mdp, algorithm):
        return bool(make_experiment({"mdp": mdp, "algorithm": algorithm}, "").cells[0].revisions)

    assert moved("chain:4", "exact-kl") and moved("chain:4", "corrected")
    assert not moved("chain:4", "kl") and not moved("chain:1200", "exact-kl")


def ratios(mdp, seeds, settings, **more):
    algorithm = offpac.algorithm("corrected", {"actor.interval": 7} | settings)
    result = offpac.train(mdp, algorithm, 30, seeds, eval_every=30, snapshots=True, **more)
    return result.snapshots["actor.ratio"][:, -1]


@pytest.mark.parametrize("model", ["masked", "grid", "myopic"])
def test_the_density_ratio_in_lanes_is_that_of_numpy(model):
    mdp, settings = MODELS[model](), {"actor.step_size": 1}
    np.testing.assert_allclose(
        ratios(mdp, 5, settings), ratios(mdp, 5, settings, debug=True), 1e-10
    )


def test_a_doubtful_ratio_is_left_to_numpy_and_moves_no_neighbours_bits(monkeypatch):
    """Such logits make some runs' policies all but certain to walk into a wall for ever."""
    mdp, settings = MODELS["grid"](), {"actor.init_scale": 400, "actor.step_size": 0}
    found = []

    def spy(runs):
        found.append(lane_ratios(runs))
        return found[-1]

    monkeypatch.setattr("offpac.engine.steps.lane_ratios", spy)
    together = ratios(mdp, 7, settings, workers=1)
    assert np.isfinite(together).all() and 0 < found[-1][1].sum() < 7
    np.testing.assert_allclose(together, ratios(mdp, 7, settings, debug=True), 1e-9, 1e-250)
    for first in (0, 2, 4):
        pair = ratios(mdp, [first, first + 1], settings)
        np.testing.assert_array_equal(pair, together[first : first + 2])
