"""The names that users import, and saving and selecting results."""

import inspect
import subprocess
import sys

import numpy as np
import pytest

import offpac
from offpac import InputError
from offpac.cli.waits import progress_bar
from offpac.experiments.schema import ExperimentFile
from offpac.jit.compiler import Compiled
from offpac.training.blocks import form_blocks
from offpac.training.plan import make_plan
from offpac.training.settings import RUN_SETTINGS, RunSettings

BASE = {"algorithm": "kl", "steps": 300, "seeds": 2}
GRID = {"mdp": ["chain:3", "chain:4"], "behavior.epsilon": [0.1, 0.2, 0.5]}


@pytest.fixture(scope="module")
def results():
    return offpac.sweep(BASE | {"grid": GRID})


@pytest.fixture(scope="module")
def pooling():
    return offpac.sweep(BASE | {"grid": GRID, "pool": "mdp"})


def train(**changes):
    return offpac.train("chain:3", **BASE | changes)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


def test_the_command_line_starts_without_the_numerical_libraries():
    code = "import sys, offpac.cli.main; print({'numpy', 'numba', 'pandas'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_every_export_resolves_to_a_thing_of_its_name():
    assert {"Solution", "Fit", "Estimate", "Check", "Rate", "Tracking"} <= set(offpac.__all__)
    assert [getattr(offpac, name).__name__ for name in offpac.__all__] == offpac.__all__
    assert offpac.parts.__name__ == "offpac.parts"


def test_each_run_setting_is_an_argument_of_train_and_a_key_of_experiments():
    arguments = inspect.signature(offpac.train).parameters
    assert {name: arguments[name].default for name in RUN_SETTINGS} == vars(RunSettings())
    assert set(RUN_SETTINGS) <= ExperimentFile.model_fields.keys()


@pytest.mark.parametrize("workers", [1, 3, 64])
@pytest.mark.parametrize("count", [1, 7, 500])
def test_blocks_cover_each_plans_seeds_once(count, workers):
    mdp, run = offpac.load_mdp("chain:3"), RunSettings(steps=10, seeds=count)
    plans = [make_plan(mdp, name, run) for name in ("kl", "corrected", "exact-gradient")]
    blocks = form_blocks({plan: plan.seeds for plan in plans}, workers)
    for plan in plans:
        own = [member.seeds for block in blocks for member in block if member.plan is plan]
        assert sum(own, ()) == plan.seeds


@pytest.mark.parametrize(("count", "workers"), [(3, 2), (5, 4), (7, 4), (33, 2)])
def test_a_seed_that_is_left_over_needs_no_loop_of_its_own(count, workers):
    plan = make_plan(offpac.load_mdp("chain:3"), "kl", RunSettings(steps=10, seeds=count))
    blocks = form_blocks({plan: plan.seeds}, workers)
    assert len({plan.recipe.lanes(sum(len(m.seeds) for m in block)) for block in blocks}) == 1


def test_functions_take_a_source_for_a_model():
    offpac.check_part(offpac.algorithm("kl").critic, mdp="chain:3")
    with pytest.raises(InputError, match="Did you mean 'chain'"):
        offpac.check_part(offpac.algorithm("kl").critic, mdp="chian:3")
    policy = np.full(offpac.load_mdp("four-rooms").mask.shape, 0.25)
    assert offpac.plot_policy("four-rooms", policy).images
    with pytest.raises(InputError, match="not a grid"):
        offpac.plot_policy("chain:3", np.full((3, 2), 0.5))


@pytest.mark.usefixtures("no_pdf")
def test_a_saved_result_opens_whole_and_can_be_redrawn(cli, tmp_path):
    result = train(seeds=[7, 3], snapshots=True, eval_every=100)
    result.save("saved")
    (loaded,) = offpac.load_results("saved")
    assert loaded.curves.equals(result.curves)
    assert (loaded.labels, loaded.settings) == (result.labels, result.settings)
    np.testing.assert_array_equal(loaded.snapshots["q"], result.snapshots["q"])
    np.testing.assert_array_equal(loaded.policies, result.policies)
    assert "saved from Python" in (tmp_path / "saved/report.html").read_text("utf-8")
    assert cli("report saved").status == 0


def test_saving_loses_no_other_results(tmp_path, no_report):
    train().save(tmp_path)
    train().save(tmp_path)
    before, other = contents(tmp_path), train(theta=[[0, 1]] * 3)
    with pytest.raises(InputError, match="holds other results"):
        other.save(tmp_path)
    with pytest.raises(InputError, match="holds earlier results"):
        offpac.sweep(BASE | {"mdp": "chain:4"}, tmp_path)
    assert contents(tmp_path) == before
    other.save(tmp_path, overwrite=True)
    assert offpac.load_results(tmp_path)[0].final_return == other.final_return


@pytest.mark.parametrize("name", ["summary.csv", "policy.csv", "manifest.json", "report.html"])
def test_saving_loses_no_file_of_the_users(name, tmp_path, no_report):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        train().save(tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


def test_cells_are_selected_by_labels_and_settings(results):
    assert list(results.select(mdp="chain:4")) == list(results[3:])
    assert list(results.select({"behavior.epsilon": 0.2}, mdp="chain:3")) == [results[1]]
    assert list(results.select(mdp=offpac.load_mdp("chain:3"))) == list(results[:3])
    some = results.select({"behavior.epsilon": np.array([0.5, 0.1])}, algorithm="kl")
    assert some.summary["behavior.epsilon"].tolist() == [0.1, 0.5, 0.1, 0.5]
    assert len(results.select(critic=results[0].settings["critic"])) == 6


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"mdp": "chain:5"}, "mdp = 'chain:5'. Choose from: 'chain:3', 'chain:4'"),
        ({"behavior.epsilon": [0.1, 0.3]}, "= 0.3. Choose from: 0.1, 0.2, 0.5"),
        ({"mdp": "chain:3", "algorithm": "soft"}, "with mdp = 'chain:3' has algorithm = 'soft'"),
        ({"behaviour.epsilon": 0.1}, "Did you mean 'behavior.epsilon'"),
        ({"mdp": []}, "Choose from: 'chain:3'"),
        ("kl", "keys with their values"),
    ],
)
def test_a_selection_that_matches_nothing_lists_the_choices(results, where, message):
    with pytest.raises(InputError, match=message):
        results.select(where)


def test_a_selection_is_saved_with_its_own_problems(results, tmp_path, no_report):
    chosen = results.select(mdp="chain:4")
    chosen.save(tmp_path)
    assert offpac.load_results(tmp_path).summary.equals(chosen.summary)
    results.save(tmp_path)
    with pytest.raises(InputError, match="holds other results"):
        chosen.save(tmp_path)


def test_pooled_results_have_a_summary_across_instances(pooling, results, tmp_path):
    problems = [cell.problem for cell in pooling]
    room = np.array([p.optimal_return - p.uniform_return for p in problems])
    gaps = (np.array([c.series["gap"][:, -1].mean() for c in pooling]) / room).reshape(2, 3)
    summary = pooling.pooled.summary
    assert summary["instances"].tolist() == [2, 2, 2]
    np.testing.assert_allclose(summary["normalised_gap"], gaps.mean(0))
    np.testing.assert_allclose(summary["normalised_gap_stderr"], abs(gaps[0] - gaps[1]) / 2)
    assert list(pooling.pooled.select({"behavior.epsilon": 0.5})) == [pooling.pooled[2]]
    assert len(pooling.pooled + results.pooled) == 9
    assert results.pooled.summary.equals(results.summary)
    for unsaveable in (pooling.pooled, pooling.pooled[0]):
        with pytest.raises(InputError, match="no tables to save"):
            unsaveable.save(tmp_path)


def test_progress_says_compiling_only_when_it_is(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    kernel = Compiled(lambda x: x + 1)
    for expected in (1, 0):
        with progress_bar(1):
            kernel(1)
        assert capsys.readouterr().err.count("Compiling") == expected
