import gc
import json
from pathlib import Path
from typing import NamedTuple

import matplotlib
import pytest
from hypothesis import HealthCheck, settings
from matplotlib.figure import Figure

from offpac.cli.main import run

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("long"))


def pytest_collection_finish():
    """Spares the garbage collector from searching all that the tests import, again and again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def plain_python_if_marked(request):
    """The mark `uncompiled` is `debug=True` for sweeps and commands too, and changes no key.

    Compiling a loop takes as long as about 5,000 such steps. It is for shorter tests of something
    other than the loop, which would need a loop that no other test has.
    """
    with pytest.MonkeyPatch.context() as patch:
        if request.node.get_closest_marker("uncompiled"):
            debug = property(
                lambda recipe: vars(recipe)["debug"] or True,
                lambda recipe, value: vars(recipe).update(debug=value),
            )
            for recipe in ("recipe.Recipe", "agent_runs.AgentRecipe"):
                patch.setattr(f"offpac.engine.{recipe}.debug", debug, raising=False)
        yield


class Printed(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        words = arguments[0].split() + [str(argument) for argument in arguments[1:]]
        return Printed(run(words), *capsys.readouterr())

    return call


@pytest.fixture
def computed(monkeypatch):
    """The seeds of each block that a sweep computes, and the step that it starts from."""
    from offpac.experiments import sweep, tasks

    seen = []

    def spy(members, saved, *rest):
        start = int(saved["t"]) if saved else 0
        seen.extend((seed, start) for member in members for seed in member.seeds)
        return tasks.legs(members, saved, *rest)

    monkeypatch.setattr(sweep, "legs", spy)
    return seen


@pytest.fixture
def no_report(monkeypatch):
    """Saves the seconds that drawing takes, in tests of something else."""
    monkeypatch.setattr("offpac.archive.publish.write_report", lambda *_: None)


@pytest.fixture
def no_pdf(monkeypatch):
    """Figures are drawn as PNG, and their PDFs are left empty."""
    save = Figure.savefig

    def unless_pdf(figure, target, **options):
        if isinstance(target, Path) and target.suffix == ".pdf":
            target.touch()
        else:
            save(figure, target, **options)

    monkeypatch.setattr(Figure, "savefig", unless_pdf)


@pytest.fixture
def short_survey(monkeypatch):
    """For tests of continuous environments in which it does not matter where the tiles lie."""
    monkeypatch.setattr("offpac.envs.live._SURVEY_STEPS", 200)
