"""What a cell's key depends on, and carrying on from work saved under old keys."""

import json
import linecache
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import offpac
from helpers import DATA, same_bits
from offpac.algorithms.presets import PRESETS
from offpac.experiments import cells
from offpac.experiments.expansion import make_experiment, read_experiment
from offpac.experiments.sweep import run_experiment
from offpac.metrics.catalog import METRICS
from offpac.store import manifest
from offpac.store.checkpoints import Checkpoints
from offpac.store.fingerprint import Fingerprint
from offpac.store.migrations import saved_work
from offpac.store.migrations.settings import uncentred

pytestmark = pytest.mark.usefixtures("no_report")
BASE = {"mdp": "chain:4", "algorithm": "kl", "steps": 100, "seeds": 2, "eval_every": 50}
same_bytecode = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="the old keys hold Python 3.11's bytecode"
)


def cell_of(content):
    return make_experiment(content, "").cells[0]


def seeded_numbers():
    """Weighted sums of a short run's tables and curves, for each preset and each metric."""
    mdp = offpac.load_mdp("garnet:5,actions=2,ending=0.1,discount=0.9")
    run = {"steps": 60, "seeds": [3], "eval_every": 30, "debug": True}
    numbers = {}
    for name in PRESETS:
        result = offpac.train(mdp, name, **run)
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


CODE = """
import dataclasses, enum, functools, math, re, types, typing
import numpy as np
import pandas as pd
from offpac.parts import Critic

SCALE, TABLE = 2.0, np.arange(3000.0)
FRAME, PATTERN = pd.DataFrame({"a": [1.5]}), re.compile("a+")
RANDOM = np.random.default_rng(11)
config = types.ModuleType("config")
config.rate, config.unused = 0.25, 7
FIRST, SECOND = lambda x: x + 1, lambda x: x - 1

class Mode(enum.Enum):
    FAST = 10

class Point(typing.NamedTuple):
    x: float = 0.75

@dataclasses.dataclass
class Box:
    size: int = 4
    def __getitem__(self, index):
        return index * 6

def adder(n):
    return lambda x: x + n

add = adder(3)

@functools.cache
def cached(x):
    return x * 8

def rate_in(module):
    return module.rate

def helper(x, power=2):
    return math.tanh(SCALE * x) ** power + TABLE[0] + add(x) + FIRST(x) + cached(x)

class Mine(Critic):
    def target(self, step):
        more = FRAME, PATTERN, RANDOM, Mode.FAST, Point(), Box()[1], rate_in(config)
        return helper(step.reward) + len([item for item in more])
"""


def identity_of(text, path=None, name="mine"):
    if path:
        path.write_text(text)
        linecache.clearcache()
    scope = {"__name__": name}
    exec(compile(text, str(path or "<no source>"), "exec"), scope)
    return Fingerprint(scope["Mine"]()).digest


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("(self, step):\n", '(self, step):\n        """Documented."""\n', False),
        ("class Mine(Critic):\n", 'class Mine(Critic):\n    """Documented."""\n', False),
        (
            "def helper(x, power=2):",
            "# Why.\n\ndef helper(\n  x: float, power=2\n):  # How.",
            False,
        ),
        ("0.25, 7", "0.25, 8", False),
        ("def rate_in", "def unrelated(): pass\ndef rate_in", False),
        ("= 2.0,", "= 2.5,", True),
        ("np.arange(3000.0)", "np.arange(3000.0); TABLE[1500] = 0", True),
        ("power=2", "power=3", True),
        ("tanh", "sinh", True),
        ("step.reward", "step.rho", True),
        ("adder(3)", "adder(4)", True),
        ("x * 8", "x * 9", True),
        ("0.25, 7", "0.5, 7", True),
        ("FIRST, SECOND", "SECOND, FIRST", True),
        ("[1.5]", "[2.5]", True),
        ('"a+"', '"b+"', True),
        ("rng(11)", "rng(12)", True),
        ("FAST = 10", "FAST = 11", True),
        ("0.75", "0.5", True),
        ("int = 4", "int = 5", True),
        ("index * 6", "index * 7", True),
    ],
)
def test_users_code_counts_by_what_it_does(tmp_path, has_source, old, new, matters):
    assert old in CODE
    one, other = (tmp_path / "one.py", tmp_path / "other.py") if has_source else (None, None)
    changed = identity_of(CODE.replace(old, new), other, "moved") != identity_of(CODE, one)
    assert changed == matters


def test_users_code_with_source_has_one_digest_in_every_python(tmp_path):
    text = CODE.replace("FRAME, PATTERN, RANDOM, ", "")  # libraries' objects follow their versions
    assert identity_of(text, tmp_path / "mine.py") == "941e16c3102633b297b61e6e"


def test_work_that_was_keyed_without_annotations_is_adopted(tmp_path, computed, monkeypatch):
    """The second release keyed a user's part so on Python 3.14."""

    class Tuned(offpac.parts.ExpectedSarsa):
        rate: float = 0.5

    experiment = BASE | {"set": {"critic": Tuned()}}
    blind = staticmethod(lambda kind: ())
    monkeypatch.setattr(saved_work._WithoutAnnotations, "annotated", blind)
    with monkeypatch.context() as then:
        then.setattr(Fingerprint, "annotated", blind)
        before, key = offpac.sweep(experiment, tmp_path), cell_of(experiment).key
    computed.clear()
    assert same_bits(offpac.sweep(experiment, tmp_path), before)
    assert not computed and cell_of(experiment).key != key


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


def test_a_file_edited_after_its_import_does_not_speak_for_the_running_code(tmp_path):
    path, edited = tmp_path / "mine.py", CODE.replace("x * 8", "x * 5")
    path.write_text(edited)
    scope = {"__name__": "mine"}
    exec(compile(CODE, str(path), "exec"), scope)
    assert Fingerprint(scope["Mine"]()).digest != identity_of(edited, path)


@pytest.fixture
def old(cli):
    """Folders with old keys, and the experiment files that made them, in the working directory."""
    shutil.copytree(DATA / "sweep-v1", ".", dirs_exist_ok=True)


@same_bytecode
def test_old_keys_are_rebuilt_for_presets_studies_and_users_code(old):
    keys = json.loads(Path("keys.json").read_text())
    for content in keys.values():
        if content["algorithm"] in ("q-learning", "sarsa", "expected-sarsa"):  # as they were then
            content["set"] = content.get("set", {}) | {"critic.init_scale": 1}
    todays = [cell_of(content) for content in keys.values()]
    plans = [replace(cell.plan, algorithm=uncentred(cell.plan.algorithm)) for cell in todays]
    assert [saved_work.old_key(cells.Cell(plan, {})) for plan in plans] == list(keys)


@same_bytecode
def test_a_finished_folder_is_adopted_and_extended(old, cli, computed):
    before = offpac.load_results("sound")
    assert same_bits(offpac.sweep("sound.toml", "sound"), before)
    assert not computed
    path = Path("sound.toml")
    path.write_text(path.read_text().replace("seeds = 2", "seeds = 3"))
    assert cli("sweep sound.toml --out sound").status == 0
    assert computed == [(2, 0)] * 4


@same_bytecode
def test_an_interrupted_folder_carries_on(old, computed):
    results = offpac.sweep("sound.toml", "interrupted")
    assert len(computed) == 4 and all(start >= 300 for _, start in computed)
    for resumed, whole in zip(results, offpac.load_results("sound"), strict=True):
        np.testing.assert_allclose(resumed.theta, whole.theta, rtol=1e-9, atol=1e-12)


def test_a_manifest_vouches_for_built_in_code_under_any_python(old, cli, computed, monkeypatch):
    monkeypatch.setattr(saved_work, "old_key", lambda _: None)
    assert "1 of its 4 cells" in cli("sweep sound.toml --out sound").err
    assert cli("sweep sound.toml --out sound --overwrite").status == 0
    assert len(computed) == 4  # the user's metric, and today's auto


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("own_code.py", "2.0", "3.0"),
        ("sound.toml", "seeds = 2", "seeds = 2\ntheta = 1"),
        ("sound.toml", "eval_every = 200", "eval_every = 250"),
        ("sound.toml", "chain:4", "chain:5"),
    ],
)
def test_old_work_is_not_adopted_by_another_experiment(old, cli, name, before, after):
    Path(name).write_text(Path(name).read_text().replace(before, after))
    assert "would not keep" in cli("sweep sound.toml --out sound").err


def test_old_work_is_not_adopted_after_the_numerics_change(old, cli, monkeypatch):
    monkeypatch.setattr(manifest, "NUMERICS_VERSION", 2)
    assert "arithmetic" in cli("sweep sound.toml --out sound").err


def test_old_work_with_gaps_from_a_wrong_optimum_is_not_adopted(old, cli):
    saved = Checkpoints(Path("sound"))
    for key in saved.keys():  # noqa: SIM118
        for block in saved.load(key, True):
            saved.save(key, block | {"series.gap": 0 * block["series.gap"]}, True)
    assert "4 of its 4 cells" in cli("sweep sound.toml --out sound").err


def test_old_live_results_are_neither_reused_nor_lost(old, cli):
    assert "live environment" in cli("sweep live.toml --out live").err
    assert offpac.load_results("live")[0].is_live


def test_of_old_instances_only_the_first_is_adopted(old, computed):
    experiment = read_experiment(Path("pooled.toml"))
    own = [cells.Cell(replace(c.plan, instance=i), c.swept) for i, c in enumerate(experiment.cells)]
    experiment = replace(experiment, cells=own)
    with pytest.raises(offpac.InputError, match="shared their random streams"):
        run_experiment(experiment, Path("pooled"))
    run_experiment(experiment, Path("pooled"), overwrite=True)
    assert len(computed) == 2


def test_unfinished_work_that_cannot_be_used_is_kept_and_mentioned(old):
    before = set(Path("interrupted/checkpoints").iterdir())
    with pytest.warns(offpac.OffpacWarning, match="work on 4 cell"):
        offpac.sweep(BASE, "interrupted")
    assert before < set(Path("interrupted/checkpoints").iterdir())


@same_bytecode
def test_train_finds_the_folder_named_after_an_old_key(cli):
    content = {"mdp": "chain:3", "algorithm": "kl", "steps": 100, "eval_every": 50}
    keys = json.loads((DATA / "sweep-v1/keys.json").read_text())
    (folder,) = [Path(f"results/train-{key[:8]}") for key in keys if keys[key] == content]
    folder.mkdir(parents=True)
    assert cli("train chain:3 --algorithm kl --steps 100 --eval-every 50").status == 0
    assert (folder / "manifest.json").exists()


if __name__ == "__main__":
    rows = {"version": manifest.NUMERICS_VERSION} | seeded_numbers()
    lines = [f" {json.dumps(name)}: {json.dumps(row)}" for name, row in rows.items()]
    (DATA / "numerics.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
