"""The steps that `planner` needs, beside `auto` and tuned Q-learning.

Usage: python benchmarks/samples.py [quick], where `quick` leaves out Q-learning and ICU-Sepsis.
"""

import itertools
import sys
import warnings

import numpy as np
from timing import best_times

import offpac
from offpac import parts

DESIGNED_ON = [
    *("chain:12", "gym:FrozenLake-v1", "gym:FrozenLake8x8-v1", "gym:CliffWalkingSlippery-v1"),
    *("gym:Taxi-v4", "riverswim:20", "deepsea:20", "four-rooms:slip=0.2", "garnet:200"),
]
OTHERS = [
    *("chain:40", "gym:CliffWalking-v1", "wet-chicken", "riverswim", "deepsea:12,seed=3"),
    *(
        "garnet:50,actions=8,seed=2",
        "garnet:100,ending=0.05",
        "grid:S..../.H.H./...../.H..G,slip=0.1",
    ),
]
SMALL_OR_NOISY = [
    *("four-rooms:slip=0.3,discount=0.95", "grid:S.H./..../H..H/..G.,slip=0.4,discount=0.9"),
    *("garnet:10,ending=0.3,seed=5", "garnet:15,actions=2,ending=0.1,seed=7"),
    *("garnet:100,actions=2,successors=30,discount=0.1", "garnet:5,actions=2,discount=0.999"),
    *("garnet:40,successors=1,discount=0.7", "chain:3"),
    *("riverswim:8,discount=0.9", "chain:8,discount=0.9", "deepsea:4"),
]
POINTS = np.unique(np.logspace(1, 6, 51).round())  # ten for each decade


def needed(mdp, algorithm, seeds=range(16), most=1e6):
    """The first step from which the median score stays at 0.95."""
    result = offpac.train(mdp, algorithm, most, seeds, eval_at=POINTS[most >= POINTS])
    best = result.optimal_return
    scores = 1 - result.series["gap"] / min(abs(best), best - result.problem.uniform_return)
    later = result.steps[np.flatnonzero(~(np.median(scores, 0) >= 0.95)).max(initial=-1) + 1 :]
    return later[0] if len(later) else np.inf


def needed_by_planner(mdp):
    """Its steps are slow, so it runs only until it has stayed there for three times as long."""
    for most in POINTS[-31::5]:
        if 3 * (steps := needed(mdp, "planner", most=most)) <= most:
            break
    return steps


def tuned_q_learning(mdp):
    """The best of 18 settings for this problem, chosen on other seeds."""
    sizes = 0.1, 1.0, parts.Harmonic(patience=10, clock="pair_visits")
    choices = [
        offpac.algorithm(
            "q-learning",
            {"critic.step_size": size, "behavior.epsilon": e, "critic.init_scale": scale},
        )
        for size, e, scale in itertools.product(sizes, (0.1, 0.5, 1.0), (0, 1))
    ]
    return min(choices, key=lambda choice: needed(mdp, choice, range(100, 116), 4e5))


def nanoseconds(mdp, steps=50_000):
    algorithms = "planner", "auto", "q-learning"
    runs = {
        i: lambda a=a: offpac.train(mdp, a, steps, 16, steps, 1) for i, a in enumerate(algorithms)
    }
    return [1e9 * seconds / (16 * steps) for seconds in best_times(runs, 1).values()]


def main(quick):
    for names in (DESIGNED_ON, OTHERS, SMALL_OR_NOISY):
        ratios = []
        for name in names:
            mdp = offpac.load_mdp(name)
            row = [needed_by_planner(mdp), needed(mdp, "auto")]
            row += [] if quick else [needed(mdp, tuned_q_learning(mdp)), *nanoseconds(mdp)]
            ratios.append(min(row[1], POINTS[-1]) / min(row[0], POINTS[-1]))
            print(f"| `{name}` |", " | ".join(f"{x:,.0f}" for x in row), "|", flush=True)
        mean = np.exp(np.log(ratios).mean())
        print(f"{mean:.1f} times fewer steps than auto, and at least {min(ratios):.1f}")
    print("chain:200:", needed_by_planner("chain:200"))
    if not quick:
        sepsis = offpac.train("icu-sepsis", "planner", 5e6, 2, 5e6)
        print(f"ICU-Sepsis at 5,000,000 steps: {sepsis.final_return:.4f} ({sepsis.stderr:.4f})")


if __name__ == "__main__":
    warnings.simplefilter("ignore", offpac.OffpacWarning)
    main("quick" in sys.argv)
