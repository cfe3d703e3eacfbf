"""The shipped studies."""

from typing import Any

from offpac.algorithms.presets import algorithm
from offpac.errors import unknown
from offpac.experiments.cells import Cell, Experiment
from offpac.learning.plan import make_plan
from offpac.mdp.loading import load_mdp

STUDIES = {"chain": "The paper's Figures 2 and 3."}


def load_study(name: str, steps: Any = None, seeds: Any = None) -> Experiment:
    if name not in STUDIES:
        raise unknown("study", name, STUDIES)
    key, cells = "regularizer.weight.exponent", []
    for mdp in (load_mdp(f"chain:{n}") for n in range(6, 10)):
        for preset in ("kl", "soft"):
            for value in (1 / 32, 1 / 16, 1 / 8, 1 / 2, 2.0):
                recipe = algorithm(preset, {key: value})
                plan = make_plan(mdp, recipe, steps=steps, seeds=seeds or 30, eval_every=2000)
                cells.append(Cell(plan, {key: value}))
    figures = [
        {"name": f"figure{n}", "title": title, "where": {"algorithm": preset}, "band": "se"}
        for n, preset, title in (
            (2, "kl", "Figure 2: Algorithm 1 (KL regularisation)"),
            (3, "soft", "Figure 3: Algorithm 2 (entropy regularisation)"),
        )
    ]
    return Experiment(name, cells, figures)
