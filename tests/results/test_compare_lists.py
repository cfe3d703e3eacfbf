"""`compare` on lists of results and across problems, with curves that have a known answer."""

import functools
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import offpac
from offpac import InputError, OffpacWarning
from offpac.report.comparison.charts import draw_tuning
from offpac.results.contest import contests
from offpac.results.lineup import Source

pytestmark = pytest.mark.filterwarnings("ignore::offpac.OffpacWarning")
KEY, CHAINS, FLAT = "actor.step_size.scale", ("chain:2", "chain:3"), "garnet:5,actions=1"


@functools.cache
def blank(mdp):
    model = offpac.load_mdp(mdp)
    return offpac.Result.from_policies(model, [0], np.zeros((1, 1, model.n_states), int))


def scored(cell, finals, steps=(0, 100), **changes):
    """The cell with scores that rise in a straight line from 0 to `finals`."""
    steps, finals = np.array(steps), np.array(finals, float)
    scores = finals[:, None] * steps / steps[-1]
    gap = (cell.optimal_return - cell.problem.uniform_return) * (1 - scores)
    lost = {int(run): int(steps[-1]) for run in np.flatnonzero(np.isnan(finals))}
    series, seeds = {"gap": gap, "expected_return": -gap}, tuple(range(len(finals)))
    return replace(cell, steps=steps, series=series, seeds=seeds, diverged=lost, **changes)


def result(name, finals, mdp="chain:2", **more):
    return scored(blank(mdp), finals, algorithm=name, **more)


def sweep(finals, **content):
    results = offpac.sweep({"algorithm": "kl", "steps": 1, "seeds": 1} | content)
    return offpac.Results(tuple(scored(cell, finals(cell)) for cell in results), results.manifest)


def test_runs_from_elsewhere_all_count_and_are_not_paired():
    ours, theirs = np.split(np.random.default_rng(0).random(11), [8])
    found = offpac.compare([sweep(lambda _: ours, mdp="chain:2"), result("theirs", theirs)])
    assert list(found.table.runs) == [8, 3] and found.iqm.empty and not found.notes
    welch = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval(1 - 0.05 / 2)
    assert list(found.differences.loc[0, ["low", "high"]]) == pytest.approx(welch)
    mine = sweep(lambda _: theirs, mdp="chain:2")
    assert not offpac.compare([mine, result("theirs", theirs)]).differences.paired.any()
    assert offpac.compare([mine, mine]).differences.paired.all()


def test_results_with_one_name_are_told_apart():
    def names(*results):
        return list(offpac.compare(results).table.algorithm)

    twins = result("a", [0, 1]), result("a", [1, 1])
    assert names(*twins) == ["a (result 1)", "a (result 2)"]
    cells = [result("a", [0, 1], mdp, settings={"rate": x}) for mdp in CHAINS for x in (1, 2)]
    assert names(*cells) == ["a, rate = 1", "a, rate = 2"] * 2


def test_problems_are_matched_by_content():
    def called(name, cell):
        return replace(cell, problem=replace(cell.problem, name=name))

    mine, same, other = result("a", [0, 1]), result("b", [0, 1]), result("b", [0, 1], "chain:3")
    assert list(offpac.compare([mine, called("x", same)]).table.problem) == ["chain:2"] * 2
    with pytest.warns(OffpacWarning, match="not the same problem"):
        found = offpac.compare([mine, called("chain:2", other)])
    assert list(found.table.problem) == ["chain:2", "chain:2 (2)"] and found.differences.empty


def test_curves_are_read_at_the_same_steps():
    short, long = result("a", [0.5] * 2, steps=range(101)), result("b", [1] * 2, steps=range(201))
    sparse = result("c", [0.6] * 2, steps=(20, 50.5, 90, 120))
    late = replace(long, diverged={0: 200})
    with pytest.warns(OffpacWarning, match="from 20.0 to 90.0, by linear interpolation"):
        table = offpac.compare([short, late, sparse]).table
    assert table[["final", "area"]].to_numpy() == pytest.approx(np.array([[0.45, 0.275]] * 3))
    assert not table.diverged.any()
    with pytest.raises(InputError, match="too far apart"):
        offpac.compare([short, result("b", [1, 1], steps=(0, 5000))])
    with pytest.raises(InputError, match="same `clock`"):
        offpac.compare([short, replace(long, clock="episodes")])


def test_only_the_fresh_seeds_of_a_tuned_setting_are_summed_up():
    grid = {"mdp": list(CHAINS), KEY: [1, 2]}
    tuned = sweep(lambda cell: [0.9, 0.2] * 2 if cell.swept[KEY] == 1 else [0.5] * 4, grid=grid)
    found = offpac.compare([tuned, *(result("theirs", [0.3] * 4, mdp) for mdp in CHAINS)])
    assert list(found.iqm.iqm) == pytest.approx([0.2, 0.3]) and list(found.iqm.runs) == [4, 8]
    assert list(found.improvement.probability) == [0]


def test_diverged_runs_count_and_what_is_left_out_is_said():
    problems = (*CHAINS, FLAT)
    results = [result("a", [np.nan, 0.6, 0.7, 0.8], mdp) for mdp in (*problems, "chain:4")]
    found = offpac.compare(results + [result("b", [-5] * 3, mdp) for mdp in problems])
    row = found.iqm.iloc[0]
    assert (row.iqm, row.problems, row.runs, row.diverged) == (pytest.approx(0.65), 2, 8, 2)
    assert found.improvement.probability[0] == found.profiles.share[0] == 0.75
    assert "no scale" in found.notes[0] and "chain:4, where 'b' did not run" in found.notes[1]
    assert offpac.compare(results, metric="normalised_gap").iqm.iqm[0] == pytest.approx(0.65)
    with pytest.raises(InputError, match="Only the score"):
        offpac.compare(results, metric="gap").figure(across=True)


def test_single_results_join_a_pool_instance_by_instance():
    pool = sweep(lambda _: [0.5, 0.7], mdp="garnet:5,actions=2", instances=3)
    theirs = [result("b", [0.6] * 3, f"garnet:5,actions=2,seed={n}") for n in range(3)]
    found = offpac.compare([*theirs, pool])
    assert found.table[["units", "runs"]].values.tolist() == [[3, 9], [3, 6]]
    assert found.differences.paired.all() and list(found.improvement.probability) == [0.5]
    with pytest.warns(OffpacWarning, match="2 of 3 instances"):
        offpac.compare([pool, *theirs[:2]])


def test_one_seed_gives_estimates_and_no_intervals():
    found = offpac.compare([result(n, [x], m) for n, x in (("a", 1), ("b", 0)) for m in CHAINS])
    assert list(found.iqm.iqm) == [1, 0] and set(found.differences.better) == {""}
    assert all(table.low.isna().all() for table in (found.iqm, found.profiles, found.improvement))
    assert "nan" not in found.latex() + found.latex(across=True) and "single run" in found.notes[0]


def test_the_average_reward_is_called_by_its_name():
    cell = result("a", [0, 1])
    cell = replace(cell, problem=replace(cell.problem, average=True))
    assert "Final reward for each step" in offpac.compare(cell, metric="expected_return").latex()
    tuned = sweep(lambda _: [0.5] * 4, mdp="chain:2", grid={KEY: [1, 2]})
    cells = [replace(each, problem=cell.problem) for each in tuned]
    found = contests([Source(cells, None, "")], [KEY], [], "expected_return")
    (ax,) = draw_tuning(list(found), "expected_return", KEY, "final", 1, False).axes
    assert ax.get_ylabel() == "final reward for each step"


@pytest.mark.parametrize("given", [[], [[]], 3, {"a": 1}])
def test_what_is_no_result_is_refused(given):
    with pytest.raises(InputError, match="compare needs results"):
        offpac.compare(given)


def test_several_folders_from_the_command_line(cli, no_report):
    name = "<b>=50% & $x_"
    for folder in ("old", "new"):
        content = {"algorithm": "kl", "steps": 9, "seeds": 3, "variants": [{"name": name}]}
        offpac.sweep(content | {"grid": {"mdp": list(CHAINS)}}, folder)
    printed = cli("compare old new")
    assert printed.status == 0 and "interquartile mean" in printed.out
    assert list(pd.read_csv("comparison/across.csv").algorithm) == [
        f"{name} (old)",
        f"{name} (new)",
    ]
    assert list(pd.read_csv("comparison/improvement.csv").probability) == [0.5]
    assert "<b>" not in Path("comparison/comparison.html").read_text()
    assert "given twice" in cli("compare old old").err
    if shutil.which("pdflatex"):
        document = r"\documentclass{article}\begin{document}\input{comparison/across}\end{document}"
        Path("paper.tex").write_text(document)
        command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"]
        subprocess.run(command, check=True, capture_output=True, timeout=60)
