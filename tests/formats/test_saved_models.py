"""A saved model keeps all that it holds, and `==` sees all of it."""

from dataclasses import replace

import numpy as np
import pytest

import offpac
from helpers import DATA

pytestmark = pytest.mark.filterwarnings("error")
SOURCES = ["baird", "collision:3", "boyan", "two-circle", "aliased", "gaussian-bandit"]
SOURCES += ["four-rooms:slip=0.1", "grid:S.#/.HG", "gym:CliffWalking-v1"]


@pytest.mark.parametrize("suffix", ["csv", "npz"])
@pytest.mark.parametrize("criterion", [{}, {"horizon": 3}, {"average": True}])
@pytest.mark.parametrize("source", SOURCES)
def test_every_field_survives(source, criterion, suffix, tmp_path):
    mdp = offpac.load_mdp(source, **criterion)
    mdp.save(tmp_path / f"saved.{suffix}")
    loaded = offpac.load_mdp(tmp_path / f"saved.{suffix}")
    assert loaded == mdp
    for field in mdp.__dataclass_fields__.keys() - {"name"}:
        np.testing.assert_equal(getattr(loaded, field), getattr(mdp, field), field)


def test_equality_sees_features_policies_and_maps():
    baird, grid = offpac.load_mdp("baird"), offpac.load_mdp("grid")
    assert baird != replace(baird, prediction=None)
    for field, array in baird.prediction._asdict().items():
        assert baird != replace(baird, prediction=baird.prediction._replace(**{field: array / 2}))
    assert offpac.load_mdp("collision:1") != offpac.load_mdp("collision:2")
    assert grid != replace(grid, grid=None) and grid != replace(grid, moves="LDRU")


@pytest.mark.parametrize(
    ("name", "source"),
    [("features-v3.npz", "baird"), ("features-v3.csv", "baird"), ("map-v3.csv", "grid")],
)
def test_version_3_files_open(name, source):
    assert offpac.load_mdp(DATA / f"model-{name}") == offpac.load_mdp(source)


def test_features_that_no_longer_fit_an_edited_table_are_refused(tmp_path):
    text = (DATA / "model-features-v3.csv").read_text()
    (tmp_path / "edited.csv").write_text(text + "7,solid,6,1.0,0.0,False\n")
    with pytest.raises(offpac.InputError, match=r"features must have shape.*delete that column"):
        offpac.load_mdp(tmp_path / "edited.csv")
