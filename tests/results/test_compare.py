"""`compare`, on sweeps whose curves are replaced by ones with a known answer."""

import itertools
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import offpac

pytestmark = pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")
KEY, STEPS = "actor.step_size.scale", np.array([0, 100, 200, 400])


def template(names="ab", scales=(1,), seeds=8, **more):
    variants = [{"name": name} for name in names]
    content = {"mdp": "chain:2", "algorithm": "kl", "steps": 1, "seeds": seeds} | more
    return offpac.sweep(content | {"variants": variants, "grid": {KEY: list(scales)}})


def scoring(results, scores):
    """The results with `scores(cell)`, of shape (seeds, steps), as each cell's score."""

    def changed(cell):
        gap = (cell.optimal_return - cell.problem.uniform_return) * (1 - scores(cell))
        diverged = {int(run): 400 for run in np.flatnonzero(np.isnan(gap[:, -1]))}
        series = {"gap": gap, "expected_return": -gap}
        return replace(cell, steps=STEPS, series=series, diverged=diverged)

    return offpac.Results(tuple(map(changed, results)), results.manifest)


@pytest.mark.parametrize(
    "sweep",
    [
        {"names": "ab", "scales": range(1, 11)},
        {"names": "abcd", "scales": range(1, 4)},
        {"scales": range(1, 4), "mdp": "garnet:5", "instances": 20, "seeds": 2},
    ],
)
def test_identical_algorithms_seldom_differ_even_when_tuned(sweep):
    results, rng, repeats = template(**sweep), np.random.default_rng(0), 300
    found, covered = 0, []
    for _ in range(repeats):
        noisy = scoring(results, lambda cell: rng.normal(size=(len(cell.seeds), len(STEPS))))
        comparison = offpac.compare(noisy)
        found += (comparison.differences.better != "").any()
        covered += list((comparison.table.final_low < 0) & (comparison.table.final_high > 0))
    assert found <= stats.binom.ppf(0.99, repeats, 0.05)
    assert sum(covered) >= stats.binom.ppf(0.01, len(covered), 0.95)


def test_the_measures_and_the_paired_difference():
    luck = np.random.default_rng(1).normal(size=(8, 1))
    extra = 0.1 + 0.01 * np.arange(8)[:, None]
    curve = np.array([0, 0.5, 1, 1])
    results = scoring(template(), lambda c: curve + luck + extra * (c.labels["variant"] == "b"))
    comparison = offpac.compare(results)
    first = comparison.table.iloc[0]
    assert [first.final, first.area] == pytest.approx(luck.mean() + np.array([1, 0.75]))
    expected = stats.ttest_1samp(-extra[:, 0], 0).confidence_interval(1 - 0.05 / 2)
    final = comparison.differences.iloc[0]
    assert (final.low, final.high, final.better) == (*map(pytest.approx, expected), "b")


def test_runs_that_never_get_there_are_counted():
    reached = {"a": 5, "b": 3}

    def scores(cell):
        return 1.0 * ((np.arange(8)[:, None] < reached[cell.labels["variant"]]) & (STEPS >= 200))

    table = offpac.compare(scoring(template(), scores)).table
    assert table[["steps", "never"]].values.tolist() == [[200, 3], [np.inf, 5]]


def test_a_diverged_run_is_never_averaged_away():
    def scores(cell):
        values = np.full((8, 4), 0.5 * cell.swept[KEY])
        values[:2, -1] = np.nan if cell.swept[KEY] == 2 or cell.labels["variant"] == "b" else 0.5
        return values

    comparison = offpac.compare(scoring(template(scales=(1, 2)), scores))
    sound, lost = comparison.table.to_dict("records")
    assert (sound[KEY], sound["diverged"], lost["diverged"]) == (1, 0, 1)
    assert np.isnan(lost["final"]) and set(comparison.differences.better) == {""}
    assert comparison.figure().axes[0].get_title().endswith("b: 1 diverged")


@pytest.mark.parametrize("instances", [{}, {"instances": 2}])
@pytest.mark.uncompiled
def test_a_metric_that_overflowed_is_one_count_everywhere(instances):
    """A step size of 3 multiplies the error at each step, so its square overflows first."""
    content = {"mdp": "garnet:1,actions=1,successors=1", "discount": 0, "algorithm": "td"}
    content |= {"steps": 700, "seeds": 3, "eval_every": 100, "set": {"critic.step_size": 3}}
    results = offpac.sweep(content | instances)
    assert all(cell.diverged == dict.fromkeys(range(3), 600) for cell in results)
    tables = results.summary, results.pooled.summary, offpac.compare(results).table
    assert [table.diverged.sum() for table in tables] == [3 * len(results)] * 3


def test_an_infinite_metric_of_a_sound_run_is_not_divergence():
    results = template(metrics={"wait": lambda tables: np.inf})
    table = offpac.compare(results, metric="wait", maximize=False).table
    assert not table.diverged.any() and not results.summary.diverged.any()
    assert (table.final == np.inf).all()


@pytest.mark.parametrize("name", ["logit", "score", "entropy"])
def test_a_metric_with_no_known_direction_needs_one(name, cli, no_report):
    variants = [{"name": "low", "theta": 1}, {"name": "high", "theta": 2}]
    content = {"mdp": "chain:2", "algorithm": "kl", "steps": 1, "seeds": 4, "variants": variants}
    results = offpac.sweep(content | {"metrics": {name: lambda tables: tables.theta.mean()}}, "run")
    with pytest.raises(offpac.InputError, match="maximize=True"):
        offpac.compare(results, metric=name)
    assert "--maximize or --minimize" in cli(f"compare run --metric {name}").err
    for maximize, winner in ((True, "high"), (False, "low")):
        found = offpac.compare(results, metric=name, maximize=maximize)
        assert set(found.differences.better) == {winner} and found.threshold is None


@pytest.mark.uncompiled
def test_built_in_errors_are_losses():
    results = template(metrics=["critic_error", "regret"])
    for name in ("gap", "normalised_gap", "critic_error", "regret", "expected_return", "score"):
        rises = name in ("expected_return", "score")
        assert offpac.compare(results, metric=name).maximize == rises


@pytest.mark.uncompiled
def test_each_target_policy_is_a_problem_of_its_own():
    grid = {"actor.policy": [[0.5, 0.5], [0.1, 0.9]], "critic.step_size": [0.01, 0.1]}
    results = offpac.sweep(
        {"mdp": "chain:2", "algorithm": "td", "steps": 100, "seeds": 4, "grid": grid}
    )
    assert offpac.compare(results).table.problem.nunique() == 2
    with pytest.raises(offpac.InputError, match="no score"):
        offpac.compare(results, metric="score")


def test_unequal_steps_are_pointed_out():
    variants = [{"name": "a", "steps": 1}, {"name": "b", "steps": 2}]
    results = offpac.sweep({"mdp": "chain:2", "algorithm": "kl", "seeds": 2, "variants": variants})
    with pytest.warns(offpac.OffpacWarning, match="different steps: 'a' 1, 'b' 2"):
        offpac.compare(results)


def test_labels_stay_text(tmp_path):
    names = [r"=50% & $x_1$ \input{a}", "[b]~^#"]
    offpac.compare(template(names)).save(tmp_path)
    latex = (tmp_path / "comparison.tex").read_text()
    assert r"=50\% \& \$x\_1\$ \textbackslash{}input\{a\}" in latex
    assert r"{[}b{]}\textasciitilde{}\textasciicircum{}\#" in latex
    assert pd.read_csv(tmp_path / "comparison.csv").algorithm[0] == "'" + names[0]


def test_the_latex_table_marks_the_best_and_stars_only_a_clear_lead():
    luck = 0.01 * np.array([[1], [-1]] * 4)

    def table(lead):
        results = scoring(
            template(), lambda c: np.full(4, 0.5) + (lead + luck) * (c.labels["variant"] == "b")
        )
        return offpac.compare(results).latex().splitlines()

    heading, first, second = table(0.25)[5:8]
    assert heading == r"Algorithm & Final score & Average score \\ \hline"
    assert first == r"a & $0.500 \pm 0.000$ & $0.500 \pm 0.000$ \\"
    assert second.count(r"$\mathbf{0.750} \pm 0.009$") == second.count("^*") == 2
    assert r"\mathbf{0.501}" in table(0.001)[7] and "^*" not in table(0.001)[7]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_latex_table_compiles_with_odd_names_and_numbers(tmp_path):
    finals = {r"50% & \input{a}": 1e-9, "[b]~^#_": -3e8, "*lost--": np.nan, "plain": 0.96}
    results = scoring(template(finals), lambda c: np.full((8, 4), finals[c.labels["variant"]]))
    latex = offpac.compare(results).latex()
    assert "8 diverged" in latex and "not reached" in latex and r"\times 10^{8}" in latex
    document = rf"\documentclass{{article}}\begin{{document}}{latex}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=60)


def test_from_the_command_line(cli, no_report):
    grid = {"algorithm": ["kl", "auto"], "mdp": ["chain:3", "chain:5"]}
    offpac.sweep({"steps": 3000, "seeds": 6, "grid": grid}, "run")
    printed = cli("compare run")
    assert printed.status == 0 and "Paired differences" in printed.out
    rows = cli("compare run --baseline kl --json").json["table"]
    found = {(row["problem"], row["algorithm"]) for row in rows}
    assert found == set(itertools.product(grid["mdp"], grid["algorithm"]))
    assert {path.suffix for path in Path("run").glob("comparison.*")} == {
        *(".pdf", ".png", ".csv", ".tex", ".html")
    }
    assert len(offpac.load_results("run")) == 4


@pytest.mark.parametrize(
    ("sweep", "choices", "message"),
    [
        ({"seeds": 1, "scales": (1, 2)}, {}, "too few runs"),
        ({"seeds": 2, "scales": (1, 2)}, {}, "too few runs"),
        ({}, {"tune": "actor.step_size"}, KEY),
        ({}, {"baseline": "c"}, "Unknown baseline"),
        ({}, {"metric": "entropy"}, "Unknown metric"),
    ],
)
def test_what_cannot_be_compared_says_why(sweep, choices, message):
    with pytest.raises(offpac.InputError, match=message):
        offpac.compare(template(**sweep), **choices)
