"""Saved cells are resumed if their numbers still hold, and never otherwise."""

import shutil
import tomllib

import numpy as np
import pytest

import offpac
from helpers import DATA, same_bits
from offpac.experiments.expansion import make_experiment

pytestmark = [pytest.mark.usefixtures("no_report"), pytest.mark.uncompiled]
CONTENT = tomllib.loads((DATA / "learning-v2/sweep.toml").read_text())


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(DATA / "learning-v2/sweep", tmp_path / "sweep")


def test_only_the_cells_whose_numbers_moved_are_run_again(folder, computed):
    before = offpac.load_results(folder)
    with pytest.raises(offpac.InputError, match="2 of its 3 cells"):
        offpac.sweep(CONTENT, folder)
    after = offpac.sweep(CONTENT, folder, overwrite=True)
    assert len(computed) == 4
    assert [same_bits([a], [b]) for a, b in zip(before, after, strict=True)] == [True, False, False]


def test_the_earlier_settings_resume_the_earlier_work(folder, computed):
    earlier = {
        "td": {},
        "v-trace": {"critic.ratio_cap": np.inf},
        "q-learning": {"critic.init_scale": 1, "critic.features": "table"},
    }
    variants = [{"name": name, "algorithm": name, "set": own} for name, own in earlier.items()]
    content, before = CONTENT | {"grid": {}, "variants": variants}, offpac.load_results(folder)
    assert same_bits(offpac.sweep(content, folder), before) and not computed
    for fresh, saved in zip(offpac.sweep(content), before, strict=True):
        np.testing.assert_allclose(fresh.q, saved.q, rtol=1e-10)


@pytest.mark.parametrize(
    ("rewards", "discount", "revised"),
    [([1, -2], 1, True), ([1, -2], 0.9, False), ([1, 2], 1, False)],
)
def test_only_undiscounted_rewards_of_both_signs_are_revised(rewards, discount, revised):
    P = np.tile([0.4, 0.4, 0.2], (3, 1, 1))
    ends = np.tile([False, False, True], (3, 1, 1))
    mdp = offpac.MDP.from_arrays(P, np.c_[[*rewards, 0]], discount, terminated=ends)
    (cell,) = make_experiment({"mdp": mdp, "algorithm": "kl"}, "").cells
    assert bool(cell.revisions) == revised
