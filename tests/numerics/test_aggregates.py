"""The summaries across problems, against SciPy and closed forms, and by their coverage."""

import numpy as np
import pytest
from scipy import stats

from offpac.numerics.aggregates import Stratum, improvement, iqm, profile


def strata(scores):
    return [Stratum(np.array(row, float)[:, None], len(row)) for row in scores]


@pytest.mark.parametrize("shape", [(2, 1), (2, 3), (3, 5), (7, 10)])
def test_the_estimates_are_scipys(shape):
    ours, theirs = np.random.default_rng(0).integers(5, size=(2, *shape)) / 4
    levels = np.array([0, 0.25, 0.6, 1])
    chances = stats.mannwhitneyu(ours, theirs, axis=1).statistic / shape[1] ** 2
    assert iqm(strata(ours)).value == pytest.approx(stats.trim_mean(ours, 0.25, axis=None))
    assert profile(strata(ours), levels).value == pytest.approx([(ours > x).mean() for x in levels])
    assert improvement(strata(ours), strata(theirs)).value == pytest.approx(chances.mean())


def test_a_problem_with_more_runs_weighs_no_more():
    uneven = strata([[0] * 2, [1] * 30])
    assert iqm(uneven).value == profile(uneven, np.array([0.5])).value == pytest.approx(0.5)


def test_minus_infinity_is_the_worst_score():
    found = iqm(strata([[-np.inf, -np.inf, 1, 2], [3, 4, 5, 6]]))
    assert found.value == pytest.approx(2.5) and found.low == -np.inf and found.high < np.inf
    assert iqm(strata([[-np.inf] * 3 + [2], [3, 4, 5, 6]])).value == -np.inf
    assert improvement(strata([[-np.inf, 0]]), strata([[-np.inf, -9]])).value == 2.5 / 4


def test_a_run_meets_only_those_on_its_own_instance():
    scores = np.arange(6.0)[:, None] + [0, 0.1]
    ours, theirs = ([Stratum(scores + lead, "pool", of_instances=True)] for lead in (0.2, 0))
    found = improvement(ours, theirs)
    assert found.value == 1
    assert found.low == pytest.approx(stats.binomtest(6, 6).proportion_ci().low)


def test_with_many_runs_the_interval_is_scipys_percentile_bootstrap():
    scores = np.random.default_rng(0).normal([[0], [0.5], [1]], size=(3, 200))

    def statistic(*rows, axis):
        return stats.trim_mean(np.concatenate(rows, axis), 0.25, axis=axis)

    ends = stats.bootstrap(scores, statistic, n_resamples=4000, method="percentile", rng=1)
    found = iqm(strata(scores))
    assert [*found.low, *found.high] == pytest.approx(ends.confidence_interval, abs=0.012)


@pytest.mark.parametrize("shared", [0, 0.9])
def test_three_seeds_are_covered_even_if_problems_share_their_luck(shared):
    rng, repeats, hits = np.random.default_rng(0), 120, 0
    for _ in range(repeats):
        luck = shared * rng.normal(size=(2, 1, 3))
        ours, theirs = map(strata, luck + np.sqrt(1 - shared**2) * rng.normal(size=(2, 3, 3)))
        found = np.array([iqm(ours), profile(ours, np.zeros(1)), improvement(ours, theirs)])[..., 0]
        hits += (found[:, 1] <= [0, 0.5, 0.5]) & (found[:, 2] >= [0, 0.5, 0.5])
    assert hits.min() >= stats.binom.ppf(0.005, repeats, 0.95)
