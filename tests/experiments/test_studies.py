"""Each study end to end at a small size, and its analysis on curves with a known answer."""

import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import offpac
from offpac.experiments.expansion import MAX_CELLS, MAX_NUMBERS, make_experiment, read_experiment
from offpac.experiments.studies import study_file
from offpac.parts import KL
from offpac.report.findings.analyses import findings_of

pytestmark = pytest.mark.usefixtures("no_pdf")


@pytest.mark.parametrize(
    ("study", "rows"), [("tracking", 18), ("optimality", 80), ("long-run", 24)]
)
def test_a_study_ends_in_its_findings(cli, study, rows):
    printed = cli(f"reproduce {study} --steps 1000 --seeds 2 --out run")
    assert printed.status == 0 and "warning" not in printed.err
    assert len(pd.read_csv(f"run/{study}.csv")) == rows
    assert "data:image/png" in Path("run/report.html").read_text(encoding="utf-8")


@pytest.mark.uncompiled
def test_the_mismatch_study_is_fair_and_ends_in_its_findings(tmp_path):
    """The whole grid takes a minute at any length, so only the chain's part of it runs here."""
    cells = read_experiment(study_file("mismatch"), steps=1000, seeds=2).cells
    assert {cell.plan.algorithm.regularizer for cell in cells} == {KL(weight=0.001)}
    assert {(cell.plan.steps, cell.plan.seeds) for cell in cells} == {(1000, (0, 1)), (5, (0, 1))}
    content = tomllib.loads(study_file("mismatch").read_text(encoding="utf-8"))
    variants = [variant | {"steps": 20} for variant in content["variants"][:5]]
    offpac.sweep(content | {"variants": variants, "seeds": 4}, tmp_path)
    assert pd.read_csv(tmp_path / "mismatch.csv").final.between(0, 2).tolist() == [True] * 5


def table_of(analysis, series, **content):
    """The analysis of a short sweep whose curves are replaced by `series(cell, steps)`."""
    results = offpac.sweep({"mdp": "chain:2", "algorithm": "kl", "steps": 1, "seeds": 4} | content)
    steps = np.arange(0, 1_000_001, 1000)
    cells = [
        replace(cell, steps=steps, series=series(cell, np.tile(steps, (4, 1)))) for cell in results
    ]
    return findings_of(offpac.Results(tuple(cells), {"analysis": analysis}))[0].table


def test_the_miss_rate_is_over_the_second_half():
    def series(cell, t):
        allowed = (t + 1e5) ** -0.0625
        return {"gap": allowed * np.where(t <= 600_000, 1.5, 0.5), "resting_gap": allowed / 2}

    table = table_of("optimality", series).set_index("steps")
    assert table["miss rate"][[100_000, 1_000_000]].tolist() == pytest.approx([1, 0.2])
    assert table["mean ratio"][1_000_000] == pytest.approx(0.7)


def test_condition_21_follows_from_the_least_probability():
    def series(cell, t):
        return {"gap": t + 1.0, "least_probability": (t + 1e5) ** -0.2}

    slopes = table_of("long-run", series).set_index("metric")["slope"]
    assert slopes["condition_21"] == pytest.approx(-0.249 + 0.0625 + 0.4)


def test_condition_21_is_no_faster_than_the_critic_tracks():
    def series(cell, t):
        return {"gap": t + 1.0, "least_probability": (t + 1e5) ** -0.2}

    exponents = {"critic.step_size.exponent": 0.55, "actor.step_size.exponent": 0.6}
    slopes = table_of("long-run", series, set=exponents).set_index("metric")["slope"]
    assert slopes["condition_21"] == pytest.approx(-2 * (0.6 - 0.55) + 0.0625 + 0.4)


def test_a_step_size_is_scored_on_other_seeds_than_chose_it():
    def series(cell, t):
        finals = {1: [0.1, 0.8, 0.1, 0.6], 2: [0.2] * 4}[cell.swept["actor.step_size.scale"]]
        room = cell.optimal_return - cell.problem.uniform_return
        return {"gap": room * np.ones_like(t) * np.array(finals)[:, None]}

    grid = {"actor.step_size.scale": [1, 2]}
    table = table_of("mismatch", series, grid=grid, variants=[{"name": "a: uncorrected"}])
    (row,) = table[["actor.step_size.scale", "at_edge", "final"]].values.tolist()
    assert row == [1, True, pytest.approx(0.7)]


@pytest.mark.parametrize(("study", "measure"), [("collision", "area"), ("features", "final")])
@pytest.mark.uncompiled
def test_a_study_of_features_ends_in_its_findings(study, measure, tmp_path):
    """Two of its algorithms stand for the rest."""
    content = tomllib.loads(study_file(study).read_text(encoding="utf-8"))
    settings = make_experiment(content | {"instances": 1}, study).cells  # all would take a minute
    problems = make_experiment(content | {"variants": content["variants"][:1], "grid": {}}, study)
    assert 4000 < len(settings) * len(problems.cells) <= MAX_CELLS
    assert sum(cell.plan.size for cell in settings) * len(problems.cells) <= MAX_NUMBERS
    grid = {key: values[:2] for key, values in content["grid"].items()}
    content |= {"steps": 200, "instances": 4, "grid": grid}
    content |= {"variants": content["variants"][3:5]} if "variants" in content else {}
    offpac.sweep(content, tmp_path)
    assert pd.read_csv(tmp_path / f"{study}.csv")[measure].between(0, 2).all()
    assert (tmp_path / f"{study}.png").exists()


def test_the_networks_study_ends_in_its_findings(tmp_path):
    """Each problem and size of actor needs its own loop compiled, so one stands for the rest."""
    content = tomllib.loads(study_file("networks").read_text(encoding="utf-8"))
    grid = content["grid"] | {"actor.hidden": [[]], "actor.step_size.scale": [8, 32]}
    content |= {"steps": 200, "eval_every": 200, "seeds": 4, "grid": grid}
    offpac.sweep(content | {"variants": content["variants"][2:4]}, tmp_path)
    assert pd.read_csv(tmp_path / "networks.csv").final.between(0, 2).tolist() == [True] * 4
    paired = pd.read_csv(tmp_path / "networks-differences.csv")
    assert paired["first"].tolist() == ["corrected"] * 2 and paired.difference.all()
    assert (tmp_path / "networks.png").exists()
