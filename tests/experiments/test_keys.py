"""What a cell's key depends on."""

import json
from dataclasses import replace

import numpy as np
import pytest

import offpac
from helpers import DATA
from offpac.algorithms.deep.base import Deep
from offpac.algorithms.presets import PRESETS
from offpac.experiments import cells
from offpac.experiments.expansion import make_experiment
from offpac.metrics.catalog import METRICS
from offpac.store import manifest

pytestmark = pytest.mark.usefixtures("no_report")
BASE = {"mdp": "chain:4", "algorithm": "kl", "steps": 100, "seeds": 2, "eval_every": 50}


def cell_of(content):
    return make_experiment(content, "").cells[0]


def seeded_numbers():
    """Weighted sums of a short run's tables and curves, for each preset and each metric."""
    mdp = offpac.load_mdp("garnet:5,actions=2,ending=0.1,discount=0.9")
    run = {"steps": 60, "seeds": [3], "eval_every": 30, "debug": True}
    numbers = {}
    for name in PRESETS:
        if isinstance(PRESETS[name](), Deep):  # single precision: see tests/networks
            continue
        result = offpac.train("access-control:2" if name == "differential-q" else mdp, name, **run)
        tables = [result.theta, result.q, result.series["expected_return"], result.series["gap"]]
        numbers[name] = [float(t.ravel() @ np.sqrt(np.arange(t.size) + 1)) for t in tables]
    series = offpac.train(mdp, "kl", metrics=list(METRICS), **run).series
    return numbers | {f"metric {name}": series[name][0].tolist() for name in METRICS}


def test_seeded_numbers_change_only_with_the_numerics_version():
    recorded = json.loads((DATA / "numerics.json").read_text())
    numbers = seeded_numbers()
    advice = "record them by running tests/experiments/test_keys.py as a script"
    assert recorded.pop("version") == manifest.NUMERICS_VERSION, f"For a new version, {advice}."
    for name in recorded.keys() & numbers.keys():
        np.testing.assert_allclose(
            numbers[name],
            recorded[name],
            rtol=1e-9,
            atol=1e-12,
            err_msg=f"The seeded numbers of {name} have changed, so saved work must not be reused. "
            f"If that is meant, make its key change too, in {cells.__name__}, and {advice}.",
        )
    assert numbers.keys() == recorded.keys(), f"For new presets or metrics, {advice}."


def test_a_built_in_key_is_the_same_in_every_python_and_release(monkeypatch):
    """If this fails, users' folders stop resuming. Only NUMERICS_VERSION may change it."""
    monkeypatch.setattr(manifest, "NUMERICS_VERSION", 1)
    monkeypatch.setattr(offpac, "__version__", "9.9")
    monkeypatch.setattr(offpac.parts.KL, "__module__", "offpac.elsewhere")
    monkeypatch.setattr(METRICS["entropy"], "__doc__", "Reworded.")
    monkeypatch.setattr(METRICS["entropy"], "__code__", (lambda tables: 0).__code__)
    assert cell_of(BASE | {"metrics": ["entropy"]}).key == "59810942ad2e2eace298703a"


def test_whatever_changes_the_numbers_changes_the_key(monkeypatch):
    changes = [{}, {"mdp": "chain:5"}, {"discount": 0.5}, {"algorithm": "soft"}, {"steps": 101}]
    changes += [{"theta": 1}, {"q": 1}, {"snapshots": True}, {"metrics": ["entropy"]}]
    changes += [{"set": {"critic.step_size.offset": 5}}, {"set": {"regularizer": "entropy"}}]
    keys = [cell_of(BASE | change).key for change in changes]
    assert cell_of(BASE | {"seeds": 7}).key == keys[0]
    keys.append(cells.Cell(replace(cell_of(BASE).plan, instance=1), {}).key)
    monkeypatch.setattr(manifest, "NUMERICS_VERSION", manifest.NUMERICS_VERSION + 1)
    keys.append(cell_of(BASE).key)
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize(
    ("target", "moved"),
    [
        ("step.reward * step.q[step.action] ** 2 + step.mu**0.5", False),
        ("step.reward * step.pair_visits**-1", True),
        ("step.t * step.t * step.t * step.t * step.t", True),
        ("2**-step.state", True),
        ("1 << step.state", True),
    ],
)
def test_work_by_hooks_whose_integers_could_wrap_is_not_reused(target, moved):
    scope = {"__name__": "mine", "parts": offpac.parts}
    exec(f"class Mine(parts.Critic):\n def target(self, step): return {target}", scope)
    exec("class Falling(parts.Schedule):\n def value(self, n): return n**-1", scope)
    critic = scope["Mine"](step_size=scope["Falling"]())
    assert bool(cell_of(BASE | {"set": {"critic": critic}}).revisions) == moved


if __name__ == "__main__":
    rows = {"version": manifest.NUMERICS_VERSION} | seeded_numbers()
    lines = [f" {json.dumps(name)}: {json.dumps(row)}" for name, row in rows.items()]
    (DATA / "numerics.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
