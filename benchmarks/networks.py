"""The scores of docs/networks.md: the presets with networks, at their defaults.

    python benchmarks/networks.py [SEEDS]

The defaults were chosen on seeds below 10, so these start at 100.
"""

import sys
import warnings

import numpy as np

import offpac

COORDINATES = {"network.observations": "coordinates"}
SEEDS = range(100, 100 + int(sys.argv[1] if len(sys.argv) > 1 else 4))
CASES = {  # each has its runs' problems and seeds
    ("deep-kl", "four rooms"): (COORDINATES, [("four-rooms:slip=0.1", SEEDS)]),
    ("deep-soft", "four rooms"): (COORDINATES, [("four-rooms:slip=0.1", SEEDS)]),
    ("deep-kl", "Garnets"): ({}, [(f"garnet:50,seed={seed}", [seed]) for seed in SEEDS]),
    ("dqn", "FrozenLake"): ({}, [("gym:FrozenLake-v1", SEEDS)]),
}


def scores(result):
    best, uniform = result.optimal_return, result.problem.uniform_return
    return 1 - (best - result.final_returns) / min(abs(best), best - uniform)


warnings.simplefilter("ignore", offpac.OffpacWarning)
for (preset, name), (settings, runs) in CASES.items():
    algorithm = offpac.algorithm(preset, settings)
    results = [offpac.train(mdp, algorithm, 100_000, seeds, 100_000) for mdp, seeds in runs]
    found = np.concatenate([scores(result) for result in results])
    print(f"{preset:<10} {name:<11} mean {found.mean():.3f}, least {found.min():.3f}", flush=True)
