"""The summaries across problems: the coverage of their intervals, and a check against rliable.

python benchmarks/across.py coverage [repeats]
python benchmarks/across.py rliable      # needs rliable 1.2, which needs pandas below 3
"""

import sys

import numpy as np

from offpac.numerics.aggregates import Stratum, improvement, iqm, profile
from offpac.numerics.statistics import interquartile_mean

LEVEL = np.array([0.7])


def draw(kind, rng, problems, seeds, lead=0.0):
    """Scores as (problems, seeds)."""
    centres, noise = np.linspace(0.5, 0.8, problems)[:, None], rng.normal(size=(problems, seeds))
    if kind == "shared luck":  # a seed that is lucky on one problem is so on the others
        noise = 0.9 * rng.normal(size=seeds) + 0.44 * noise
    if kind == "skewed":
        return 1 - (1 - centres - lead) * np.exp(0.7 * noise)
    failed = (kind == "failures") * (rng.random(noise.shape) < 0.2)
    return np.where(failed, 0, centres + lead + 0.1 * noise)


def strata(scores):
    return [Stratum(row[:, None], len(row)) for row in scores]


def summaries(ours, theirs):
    first, second = strata(ours), strata(theirs)
    return np.array([iqm(first), profile(first, LEVEL), improvement(first, second)])[..., 0]


def truths(ours, theirs):
    chance = (ours > theirs).mean() + (ours == theirs).mean() / 2
    return np.array([interquartile_mean(ours.ravel()), (ours > LEVEL).mean(), chance])


def percentiles(scores, rng):
    """The plain stratified percentile interval of the interquartile mean."""
    rows = rng.integers(scores.shape[1], size=(2000, *scores.shape))
    samples = np.take_along_axis(scores[None], rows, 2).reshape(2000, -1)
    return np.quantile(interquartile_mean(samples), [0.025, 0.975])


def coverage(repeats=300):
    rng = np.random.default_rng(0)
    print("scores       problems seeds  percentile IQM | IQM  profile  improvement")
    for kind in ("normal", "skewed", "failures", "shared luck"):
        for problems, seeds in ((2, 3), (5, 3), (5, 5), (5, 10)):
            truth = truths(*(draw(kind, rng, problems, 200_000, lead) for lead in (0.05, 0)))
            hits = []
            for _ in range(int(repeats)):
                ours, theirs = (draw(kind, rng, problems, seeds, lead) for lead in (0.05, 0))
                _, low, high = summaries(ours, theirs).T
                plain = percentiles(ours, rng)
                hits.append([plain[0] <= truth[0] <= plain[1], *((low <= truth) & (truth <= high))])
            shares = "".join(f"{share:10.3f}" for share in np.mean(hits, 0))
            print(f"{kind:12} {problems:8} {seeds:5}{shares}", flush=True)


def rliable():
    from rliable import library, metrics

    rng, levels = np.random.default_rng(0), np.array([0.3, 0.6, 0.8])
    for seeds in (3, 10, 100):
        ours, theirs = (draw("failures", rng, 5, seeds, lead) for lead in (0.05, 0))
        first, second = strata(ours), strata(theirs)
        peers = {
            "IQM": library.get_interval_estimates(
                {"": ours.T}, lambda x: np.array([metrics.aggregate_iqm(x)]), reps=5000
            ),
            "profile": library.create_performance_profile({"": ours.T}, levels, reps=2000),
            "improvement": library.get_interval_estimates(
                {"": (ours.T, theirs.T)}, metrics.probability_of_improvement, reps=1000
            ),
        }
        own = iqm(first), profile(first, levels), improvement(first, second)
        for found, (name, (values, ends)) in zip(own, peers.items(), strict=True):
            apart = np.abs(found.value - values[""]).max()
            ratio = np.mean((found.high - found.low) / (ends[""][1] - ends[""][0]))
            print(f"{seeds:3} seeds, {name:11}: estimates {apart:.0e} apart, {ratio:.2f} as wide")
            assert apart < 1e-12


if __name__ == "__main__":
    {"coverage": coverage, "rliable": rliable}[sys.argv[1]](*sys.argv[2:])
