import csv
import functools
import html
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import offpac
from helpers import DATA, in_chromium, same_bits
from offpac.numerics.statistics import bootstrap, interquartile_mean

LABELS = ["<script>document.title='ran'</script>", "$x_{", "$x_{$", "[/red]", "=1+1"]
SMALL = {"algorithm": "kl", "steps": 300, "seeds": 4, "eval_every": 100}


def test_hostile_labels_stay_text(cli, tmp_path):
    rows = [(s, a, LABELS[0], 1, len(s + a) % 3) for s in LABELS for a in LABELS[-2:]]
    columns = ["state", "action", "next_state", "probability", "reward"]
    pd.DataFrame(rows, columns=columns).to_csv("=m.csv", index=False)
    variants = "".join(f"[[variants]]\nname = {json.dumps(label)}\n" for label in LABELS)
    Path("e.toml").write_text(
        f"title = {json.dumps(LABELS[0])}\nmdp = '=m.csv'\ndiscount = 0.5\nalgorithm = 'kl'\n"
        f"steps = 100\nseeds = 2\n{variants}"
    )
    printed = cli("sweep e.toml --out run")
    assert all(label in printed.out for label in LABELS)
    with open("run/summary.csv", newline="") as file:
        assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)
    assert [cell.swept["variant"] for cell in offpac.load_results("run")] == LABELS
    assert "<script" not in Path("run/report.html").read_text()
    page = in_chromium(Path("run/report.html"), tmp_path / "profile")
    assert "<script" not in page
    assert all(f"<td>{html.escape(label, quote=False)}</td>" in page for label in LABELS)
    assert page.count('src="data:image/png') == 2
    assert not re.search(r'(src|href)="(?!data:|#)', page)


@pytest.mark.uncompiled
def test_a_report_is_redrawn_from_the_folder_and_no_figure_outlives_its_data(cli):
    assert cli("train gym:FrozenLake-v1 --steps 1000 --seeds 1 --out run").status == 0
    before = Path("run/report.html").read_text()
    Path("run/report.html").unlink()
    assert cli("report run").status == 0
    assert Path("run/report.html").read_text() == before
    assert Path("run/policy.pdf").exists()
    rerun = html.unescape(re.search("<pre>(.*)</pre>", before, re.DOTALL)[1])
    Path("again.toml").write_text(rerun)
    assert same_bits(offpac.sweep("again.toml"), offpac.load_results("run"))
    assert cli("train chain:3 --steps 1000 --seeds 1 --out run --overwrite").status == 0
    assert not Path("run/policy.pdf").exists()
    assert "no finished results" in cli("report .").err


def test_plots_take_and_return_axes_and_results_display():
    results = offpac.sweep(SMALL | {"mdp": "chain:3", "grid": {"behavior.epsilon": [0.5, 0.1]}})
    left, right = Figure().subplots(1, 2)
    assert offpac.plot_curves(results, "gap", ax=left, log=True) is left
    np.testing.assert_allclose(left.lines[0].get_ydata(), results[0].series["gap"].mean(0)[1:])
    assert offpac.plot_sensitivity(results, "behavior.epsilon", ax=right) is right
    points = [[0.1, results[1].final_return], [0.5, results[0].final_return]]
    np.testing.assert_allclose(right.lines[0].get_xydata(), points)
    assert f"{results[0].final_return:.5g}" in results[0]._repr_html_()
    assert "<img" in results._repr_html_()


@pytest.mark.parametrize(
    ("content", "figures"),
    [
        ({"grid": {"mdp": ["chain:3", "chain:4"], "discount": [0.5, 0.9]}}, {"curves", "gap"}),
        (
            {"variants": [{"name": "a"}, {"name": "b"}], "grid": {"behavior.epsilon": [0.1, 0.5]}},
            {"curves", "sensitivity-behavior.epsilon"},
        ),
        ({"figures": [{"name": "mine"}], "grid": {"behavior.epsilon": [0.1, 0.5]}}, {"mine"}),
        pytest.param({"algorithm": "td"}, {"curves"}, marks=pytest.mark.uncompiled),
    ],
)
def test_a_sweep_draws_only_what_it_asks_about(tmp_path, content, figures, no_pdf):
    problem = {} if "mdp" in content.get("grid", ()) else {"mdp": "chain:3"}
    offpac.sweep(SMALL | problem | content, tmp_path)
    assert {path.stem for path in tmp_path.glob("*.png")} == figures


def test_statistics():
    assert interquartile_mean(np.array([100.0, 2, 3, -50, 4, 5, 0, 9])) == 3.5
    assert np.isnan(interquartile_mean(np.array([1, 2, 3, np.nan])))
    sample = np.random.default_rng(0).normal(size=400)
    reach = 1.96 * sample.std() / 20
    assert bootstrap(sample) == pytest.approx(sample.mean() + np.array([-reach, reach]), abs=0.01)
    for count in (2, 7, 1100):
        sample = np.random.default_rng(count).exponential(size=count)
        trimmed = functools.partial(stats.trim_mean, proportiontocut=0.25)
        options = {"n_resamples": 2000, "vectorized": True, "method": "percentile", "rng": 0}
        ends = stats.bootstrap([sample], trimmed, **options).confidence_interval
        assert bootstrap(sample, interquartile_mean) == pytest.approx(tuple(ends), rel=1e-12)


@pytest.mark.usefixtures("no_pdf")
def test_a_version_1_folder_opens_whole(cli):
    shutil.copytree(DATA / "results-v1", "old")
    results, summary = offpac.load_results("old"), pd.read_csv("old/summary.csv")
    np.testing.assert_allclose(results.summary.final_return, summary.final_return)
    pd.testing.assert_frame_equal(results.curves, pd.read_parquet("old/curves.parquet"))
    assert results[0].snapshots["q"].shape == (2, 3, 3, 2)
    exact = offpac.evaluate(offpac.load_mdp("chain:3"), results[0].policies[1])
    assert exact.expected_return == pytest.approx(results[0].final_returns[1])
    assert results[-1].diverged
    assert cli("report old").status == 0


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("curves.parquet", "x", "damaged"), ("manifest.json", '{"format_version": 99}', "Upgrade")],
)
def test_a_folder_that_cannot_be_read_says_why(tmp_path, name, content, message):
    shutil.copytree(DATA / "results-v1", tmp_path / "old")
    (tmp_path / "old" / name).write_text(content)
    with pytest.raises(offpac.InputError, match=message):
        offpac.load_results(tmp_path / "old")


def test_a_band_that_reaches_zero_runs_off_a_log_axis():
    curves = pd.DataFrame({"seed": [0, 0, 1, 1], "step": [1, 10] * 2, "gap": [1, 5, 9, 5.1]})
    ax = offpac.plot_curves(curves, "gap", ax=Figure().subplots(), log=True)
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert y[x == 1].min() < 0.1 < ax.get_ylim()[0] < 1
    assert y[x == 10].min() == pytest.approx(5.05 - 12.7062 * 0.05, abs=1e-4)
    assert ax.get_ylim()[1] > y.max() == pytest.approx(5 + 12.7062 * 4, abs=1e-3)
