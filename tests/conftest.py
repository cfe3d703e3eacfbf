import json
from typing import NamedTuple

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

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
