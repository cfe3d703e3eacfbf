"""The tables of docs/auto.md: `auto` beside other presets, and without each ingredient.

Set OFFPAC_MDPS to a folder with the published CSV models to include them.
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path

import pytest
from timing import best_times

import offpac
from offpac import parts

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from endless import varied
from helpers import PUBLISHED, SCORED, problem, score

ABLATED = ["chain:30", "deepsea:30", "gym:FrozenLake8x8-v1", "gym:Taxi-v4", "garnet:200"]
PAPER = offpac.algorithm("kl")
ABLATIONS = {
    "nothing": {},
    "directed exploration": {"behavior.share": 0},
    "uniform actions": {"behavior.epsilon": 0},
    "restarts": {"behavior.restart": 0},
    "the critic's patience (1: a plain mean)": {"critic.step_size.patience": 1},
    "step sizes by visits (the paper's α)": {"critic.step_size": PAPER.critic.step_size},
    "the start at 0 (the paper's random q)": {"critic.init_scale": 1},
    "the actor's averaging": {"actor.rate": 1.0},
    "the scale-free actor (`natural`'s)": {"actor": parts.Natural(init_scale=0)},
}


def row(*cells):
    print(
        "|", " | ".join(f"{c:.3f}" if isinstance(c, float) else c for c in cells), "|", flush=True
    )


def header(*names):
    row(*names)
    print("|---" * len(names) + "|")


def scored(mdp, algorithm):
    return score(offpac.train(mdp, algorithm, 2_000_000, 8, 2_000_000))


def problems(names):
    for name in names:
        try:
            yield name, problem(name)
        except pytest.skip.Exception as reason:
            print(reason, file=sys.stderr)


def presets():
    header("Problem", "`auto`", "`kl`", "`soft`", "`auto`, ns a step", "against `kl`")
    for name, mdp in problems(SCORED):
        runs = {a: lambda a=a, m=mdp: offpac.train(m, a, 1e5, 16, 1e5, 1) for a in ("auto", "kl")}
        auto, kl = best_times(runs, 9).values()
        scores = [scored(mdp, preset) for preset in ("auto", "kl", "soft")]
        label = name if name in PUBLISHED else f"`{name}`"
        row(label, *scores, f"{auto / 1.6e-3:.0f}", f"{auto / kl:.1f}x")


def ablations():
    models = dict(problems([*ABLATED, "dra_ruin.csv"]))
    taxi = models["gym:Taxi-v4"]
    models["Taxi, rewards times 1e-6"] = replace(taxi, reward=taxi.reward * 1e-6)
    header("Without", *(name.removeprefix("gym:") for name in models))
    for name, overrides in ABLATIONS.items():
        row(name, *(scored(mdp, offpac.algorithm("auto", overrides)) for mdp in models.values()))


def averages():
    header("Problem", "`auto`", "`differential-q`")
    for name, mdp in varied().items():
        row(name, *(scored(mdp, preset) for preset in ("auto", "differential-q")))


if __name__ == "__main__":
    warnings.simplefilter("ignore", offpac.OffpacWarning)
    presets()
    print()
    ablations()
    print()
    averages()
    sepsis = offpac.train(offpac.load_mdp("icu-sepsis"), "auto", 50_000_000, 4, 50_000_000)
    print(f"\nICU-Sepsis at 50,000,000 steps: {sepsis.final_return:.4f} ({sepsis.stderr:.4f})")
