"""Pooled instances have random streams of their own, so their band means what it says."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import offpac
from offpac.results.plain_result import standard_error
from offpac.results.pools import pool


def test_the_pooled_band_covers_the_mean():
    """Each of 400 seeds is one repeat of an experiment with 30 instances of one seed."""
    content = {"mdp": "deepsea:4", "instances": 30, "algorithm": "kl", "steps": 2000, "seeds": 400}
    cells = offpac.sweep(content | {"eval_every": 2000, "set": {"actor.step_size": 0.3}})
    truth = pool(cells, "instance")[0].series["normalised_gap"][:, -1].mean()

    def covers(seed):
        repeat = [replace(c, series={"gap": c.series["gap"][[seed]]}) for c in cells]
        gaps = pool(repeat, "instance")[0].series["normalised_gap"][:, -1]
        return abs(gaps.mean() - truth) <= stats.t.ppf(0.975, 29) * standard_error(gaps)

    assert np.mean([covers(seed) for seed in range(400)]) == pytest.approx(0.95, abs=0.033)


def test_pooled_models_differ_in_their_streams_and_rerun_alone():
    models = ["chain:3", "chain:states=3", "chain:4"]
    content = {"algorithm": "kl", "steps": 500, "seeds": [0, 7], "pool": "mdp"}
    results = offpac.sweep(content | {"grid": {"mdp": models, "behavior.epsilon": [0.1, 0.3]}})
    assert not np.array_equal(results[0].q, results[2].q)
    for index, cell in enumerate(results):
        place, algorithm = index // 2, offpac.algorithm("kl", cell.swept)
        alone = offpac.train(models[place], algorithm, 500, [place * 10**12 + s for s in (0, 7)])
        assert cell.seeds == (0, 7)
        np.testing.assert_array_equal([alone.theta, alone.q], [cell.theta, cell.q])
