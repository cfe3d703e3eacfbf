"""Programs and files from a release keep working. `released.py` made the records."""

import json
import shutil

import numpy as np
import pytest

import offpac
import released
from helpers import DATA

FOLDER = DATA / "release-0.1.0"
FACTS = json.loads((FOLDER / "facts.json").read_text())
INTERFACE = json.loads((DATA / "release-4bf0ff9/interface.json").read_text())
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
# What was broken on purpose. The changelog has the upgrade steps.
GONE = {"Fit.held_out"}
NO_LONGER_PARTS = "parts.Planning.", "parts.Seeker."  # so their hooks and tables are gone
CHANGED = {"fit": ["held_out is gone"], "estimate": ["method now defaults to None"]}


def breaks(old, new):
    """How a call that suited the old parameters could fail with the new, or mean something else."""
    now = {name: (kind, default) for name, kind, default in new}
    for name, kind, default in old:
        if name not in now:
            yield f"{name} is gone"
        elif default not in ("required", now[name][1]):
            yield f"{name} now defaults to {now[name][1]}"
        elif kind != now[name][0] and kind != "KEYWORD_ONLY":
            yield f"{name} is now {now[name][0]}"
    before, after = ([name for name, kind, _ in p if kind in POSITIONAL] for p in (old, new))
    if after[: len(before)] != before:
        yield f"the order is now {after}"
    for name, kind, default in new:
        if default == "required" and "VAR" not in kind and name not in [p[0] for p in old]:
            yield f"{name} is new and required"


def test_released_names_and_arguments_remain():
    today = released.names()
    names = {k: v for k, v in INTERFACE["names"].items() if not k.startswith(NO_LONGER_PARTS)}
    assert names.keys() - today.keys() == GONE
    found = {name: list(breaks(old, today[name])) for name, old in names.items() if old}
    assert {name: faults for name, faults in found.items() if faults} == CHANGED


def test_a_changed_signature_is_noticed():
    old = released.parameters(lambda a, b=1, *, c=2: None)
    assert not list(breaks(old, released.parameters(lambda a, b=1, c=2, d=3: None)))
    for new in (lambda b, a, c=2: 0, lambda a, b=2, c=2: 0, lambda a, b=1, *, c=2, d: 0):
        assert list(breaks(old, released.parameters(new)))


@pytest.mark.parametrize("name", INTERFACE["commands"])
def test_released_commands_and_flags_remain(name):
    old, new = INTERFACE["commands"][name], released.flags()[name]
    renamed = {"folder": "folders"} if name == "compare" else {}  # which now takes several
    arguments = [renamed.get(each, each) for each in old["arguments"]]
    assert new["arguments"][: len(arguments)] == arguments
    assert set(new["flags"]) >= set(old["flags"]) - {"--held-out"}


def shape(value, path=""):
    """Each place in some JSON, with the kind of value there."""
    if isinstance(value, dict):
        return {item for key in value for item in shape(value[key], f"{path}.{key}")}
    if isinstance(value, list):
        return {item for entry in value for item in shape(entry, f"{path}[]")}
    return {(path, "number" if type(value) in (int, float) else type(value).__name__)}


@pytest.mark.parametrize("name", FACTS["json"])
def test_released_json_keeps_its_fields(name, cli, no_report):
    shutil.copy(FOLDER / "log.csv", ".")
    wanted, command = shape(FACTS["json"][name]), released.COMMANDS[name]
    if name == "fit":  # `settings` has the keys of whichever algorithm ran
        wanted = {entry for entry in wanted if not entry[0].startswith(".held_out.")}
        lost = wanted - shape(cli(command, "--json").json)
        assert all(place.startswith(".settings.") for place, _ in lost)
        command += " --algorithm auto --overwrite"
    assert not wanted - shape(cli(command, "--json").json)


def test_a_released_fit_is_repeated_and_its_policy_opens(cli):
    stored = json.loads((FOLDER / "fit/fit.json").read_text())
    today = cli("fit --algorithm auto --discount 0.9 --json", FOLDER / "log.csv").json
    for key in ("rows", "expected_return", "optimal_return", "thin_states", "untried_pairs"):
        assert today[key] == pytest.approx(stored[key], rel=1e-9)
    mdp = offpac.MDP.from_log(FOLDER / "log.csv", discount=0.9)
    policy = offpac.load_policy(FOLDER / "fit/policy.csv", mdp)
    assert offpac.evaluate(mdp, policy).expected_return == pytest.approx(stored["expected_return"])


def test_a_released_experiment_file_gives_the_same_returns():
    results = offpac.sweep(FOLDER / "experiment.toml")
    first = [result.swept["instance"] == 0 for result in results]  # others have new random streams
    returns = np.array([result.final_return for result in results])
    assert sum(first) == 4
    assert returns[first] == pytest.approx(np.array(FACTS["experiment"])[first], rel=1e-10)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        *((name, FOLDER / f"learner-{name}.npz") for name in released.PRESETS),
        ("sarsa", DATA / "learner-v2.npz"),
    ],
)
def test_a_saved_learner_carries_on_as_it_did_in_the_release(name, path, tmp_path):
    wanted = FACTS["learners"][name]
    offpac.Learner.load(path, debug=True).save(tmp_path / "again.npz")
    for source in (path, tmp_path / "again.npz"):
        learner = offpac.Learner.load(source, debug=True)
        assert released.play(learner, 60, 1) == wanted["actions"]
        np.testing.assert_allclose(learner.theta, wanted["theta"], rtol=1e-10, atol=1e-13)
        np.testing.assert_allclose(learner.q, wanted["q"], rtol=1e-10, atol=1e-13)


def test_a_saved_learner_holds_only_what_its_format_lists(tmp_path):
    offpac.Learner("sarsa", 4, 3, 0.9, debug=True).save(tmp_path / "new.npz")
    with np.load(tmp_path / "new.npz") as new, np.load(DATA / "learner-v2.npz") as fixture:
        assert sorted(new) == sorted(fixture)
