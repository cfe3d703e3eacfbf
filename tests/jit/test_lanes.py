"""Code compiled for lanes gives the bits that it gives for one run, whatever the other lanes do."""

import copy
import logging
import math
import pickle

import numpy as np
import pytest

import offpac
from helpers import random_mdp
from offpac.algorithms.setting import Setting
from offpac.engine import block
from offpac.engine.runs import Runs
from offpac.engine.steps import advance
from offpac.jit.compiler import Compiled
from offpac.jit.lane_struct import Field, LaneStruct
from offpac.jit.lanewise import lanewise
from offpac.parts import Decay

AWKWARD = [0.0, -0.0, 1.0, -2.5, 3.0, 1e-310, 1e300, math.inf, -math.inf, math.nan]


def straight(x, y, i, j, out):
    out[0], out[1], out[2] = min(x, y), max(x, y), max(0.5, min(x, y, 2))
    out[3], out[4], out[5], out[6] = x / y, x**2, abs(x) ** y, -x
    out[7], out[8], out[9], out[10] = i // j, i % j, i / j, i >> 1
    out[11], out[12], out[13] = (x < y) + (x != y) + (i >= x), (not x) - math.isnan(y), x * (i > 0)
    out[14], out[15], out[16] = math.exp(x), np.minimum(x, y), np.sign(x) + math.sqrt(y)
    out[17], out[18], out[19] = x % y, abs(i) + max(i, y), (i & 3) ^ (j | 4)


def branching(x, y, i, j, out):
    if x > y:
        out[i % 3] = 1.0
    out[3:5] = j


def computed(hook, width):
    def everywhere(struct, groups):
        for group in range(groups):
            run = struct[group]
            lanewise(width, hook, (run.x, run.y, run.i, run.j, run.out), True, None)

    x, y = (np.ravel(axis) for axis in np.meshgrid(AWKWARD, AWKWARD[:8]))
    values = {"x": np.append(x, y), "y": np.append(y, x)}
    values |= {"i": np.arange(160) - 80, "j": np.resize([3, -7, 2], 160)}
    fields = {"x": Field(), "y": Field(), "i": Field("int64"), "j": Field("int64")}
    struct = LaneStruct(fields | {"out": Field(shape=(20,), writable=True)}, 160 // width, width)
    struct.fill(slice(0, 160), values)
    Compiled(everywhere)(struct, struct.groups)
    return struct.read("out", slice(0, 160))


@pytest.mark.parametrize(("hook", "falls_back"), [(straight, False), (branching, True)])
def test_lanes_compute_what_scalars_do(hook, falls_back, caplog, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    with caplog.at_level(logging.DEBUG, "offpac"):
        wide = computed(hook, 16)
    assert ("lane by lane" in caplog.text) == falls_back
    alone = computed(hook, 1)
    assert alone.any()
    np.testing.assert_array_equal(wide, alone)
    np.testing.assert_array_equal(np.signbit(wide[wide == 0]), np.signbit(alone[wide == 0]))


def runs_of(seed, overrides, instance):
    setting = Setting.of(random_mdp(instance, 6, 2, episodic=True))
    return Runs.of(offpac.algorithm("kl", overrides), setting, seed)


def test_a_run_does_not_depend_on_its_neighbours_settings_or_models():
    cases = [
        ([1, 2, 3], {}, 3),
        ([1], {"actor.step_size": Decay(scale=5, exponent=0.3), "behavior.epsilon": 0.9}, 4),
        (
            [5, 6, 7, 8, 9],
            {"regularizer.weight": Decay(offset=7, exponent=0.5), "actor.q_bound": 0.1},
            5,
        ),
        ([2, 4], {"critic.step_size": 1e200}, 3),  # which diverges
    ]
    together = [runs_of(*case) for case in cases]
    advance(block.Block(together), 5000)  # past the end of a stretch of schedules
    assert together[-1].diverged_at().all() and not together[0].diverged_at().any()
    for runs, (seeds, *rest) in zip(together, cases, strict=True):
        alone = runs_of(seeds[-1:], *rest)
        advance(alone.block, 5000)
        assert alone.block.width == 1 < runs.block.width
        np.testing.assert_array_equal(runs.theta[-1], alone.theta[0])
        np.testing.assert_array_equal(runs.q[-1], alone.q[0])


@pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")
@pytest.mark.parametrize("preset", ["kl", "corrected", "exact-kl"])
def test_cells_share_blocks_and_get_the_numbers_that_they_would_alone(preset, monkeypatch):
    sizes, make = [], block.Block.__init__
    monkeypatch.setattr(
        block.Block,
        "__init__",
        lambda self, runs, *k: sizes.append(len(runs)) or make(self, runs, *k),
    )
    grid = {"mdp": [f"garnet:6,actions=2,seed={seed}" for seed in (1, 2)], "discount": [0.5, 0.9]}
    grid["actor.step_size.scale"] = [10, 1000]
    grid |= {} if preset == "corrected" else {"regularizer.weight.scale": [0.1, 0.2]}
    run = {"steps": 250, "seeds": 3, "eval_every": 100, "metrics": ["stationarity_residual"]}
    results = offpac.sweep({"algorithm": preset, "grid": grid} | run, workers=1)
    assert sizes == [len(results)]
    for cell in results:
        settings = {key: value for key, value in cell.swept.items() if key != "discount"}
        algorithm, discount = offpac.algorithm(preset, settings), cell.problem.discount
        alone = offpac.train(cell.problem.name, algorithm, discount=discount, **run)
        np.testing.assert_array_equal(cell.theta, alone.theta)
        for name, series in alone.series.items():
            np.testing.assert_array_equal(cell.series[name], series)


def test_a_learner_can_be_copied_and_pickled():
    def play(learner):
        for step in range(50):
            learner.observe(step % 3, learner.act(step % 3), step % 2, (step + 1) % 3, False)
        return learner.theta

    learner = offpac.Learner("kl", 3, 2, 0.9)
    play(learner)
    copies = [copy.deepcopy(learner), pickle.loads(pickle.dumps(learner))]
    wanted = play(learner)
    for other in copies:
        np.testing.assert_array_equal(play(other), wanted)
