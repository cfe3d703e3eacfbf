"""What a release promises: its interface, and the files that it wrote.

Run with a release's `offpac` on the path and its checkout as the argument, this records
them in `data/release-VERSION`.
`test_release.py` holds today's code to those records.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import typer

import offpac
from offpac import parts
from offpac.cli.main import app, run

PRESETS = ("kl", "sarsa", "auto")
EXPERIMENT = """\
format_version = 1
title = "Most keys of an experiment file"
mdp = "garnet:6"
algorithm = "kl"
discount = 0.9
start = 0
live = false
steps = 3000
seeds = [0, 5]
instances = 2
eval_every = 1500
eval_at = [7]
eval_log = 3
metrics = ["critic_error"]
snapshots = true
theta = 0.0
q = 0.5

[options]
actions = 2

[set]
"behavior.epsilon" = 0.3

[grid]
"regularizer.weight.exponent" = [0.0625, 0.5]

[[variants]]
name = "plain"

[[variants]]
name = "slow"
set = { "actor.step_size.scale" = 10 }

[[figures]]
name = "gap"
title = "The gap"
metric = "gap"
log = true
band = "se"
where = { "regularizer.weight.exponent" = 0.5 }
"""
COMMANDS = {
    "fit": "fit log.csv --discount 0.9 --out fit",
    "solve": "solve chain:3 --policy uniform",
    "check": "check chain:3 --algorithm kl",
    "train": "train chain:3 --algorithm kl --steps 1000 --seeds 2 --out trained",
}


def parameters(function):
    """Each parameter's name, kind and default, with "required" where it has none."""
    return [
        [p.name, p.kind.name, "required" if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def names():
    """Every public name by its dotted path, with its parameters if it can be called."""
    found = {}
    for prefix, module in (("", offpac), ("parts.", parts)):
        for name in module.__all__:
            value = getattr(module, name)
            failure = isinstance(value, type) and issubclass(value, Exception)
            found[prefix + name] = parameters(value) if callable(value) and not failure else None
            if not isinstance(value, type) or failure:
                continue
            fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
            found |= {f"{prefix}{name}.{f.name}": None for f in fields if f.name[0] != "_"}
            for member, item in inspect.getmembers(value):
                if member[0] != "_":
                    method = inspect.isfunction(item) or inspect.ismethod(item)
                    found[f"{prefix}{name}.{member}"] = parameters(item) if method else None
    return found


def flags():
    """Each command's arguments, in order, and its flags."""
    return {
        name: {
            "arguments": [p.name for p in command.params if p.param_type_name == "argument"],
            "flags": sorted(o for p in command.params for o in p.opts if o.startswith("-")),
        }
        for name, command in typer.main.get_command(app).commands.items()
    }


def interface(checkout):
    """The flags, and the names that a release's manual shows, with the parameters that it shows."""
    pages = [checkout / "README.md", *(checkout / "docs").glob("*.md")]
    manual = "".join(page.read_text() for page in pages if page.stem != "architecture")
    shown = {}
    for path, arguments in names().items():
        name = path.rpartition(".")[2]
        if re.search(rf"[.`]{name}\b|\b{name}[(=]", manual):
            is_made_for_users = name[0].isupper() and not re.search(rf"\b{name}\(", manual)
            shown[path] = None if is_made_for_users else arguments
    return {"names": shown, "commands": flags()}


def play(learner, steps, seed):
    """Step a learner through a made-up environment, and return its actions."""
    rng, actions, state = np.random.default_rng(seed), [], 2
    for step in range(steps):
        actions.append(learner.act(state))
        following = 2 if step == steps - 1 else int(rng.integers(4))
        ended = bool(step < steps - 1 and rng.random() < 0.1)
        learner.observe(state, actions[-1], rng.normal(), following, ended)
        state = following
    return actions


def record(folder, checkout):
    folder.mkdir()
    os.chdir(folder)
    Path("interface.json").write_text(json.dumps(interface(checkout)) + "\n")
    facts = {"learners": {}, "json": {}}
    for name in PRESETS:
        learner = offpac.Learner(name, 4, 3, 0.9, seed=7)
        play(learner, 101, 0)
        learner.save(f"learner-{name}.npz")
        actions = play(learner, 60, 1)
        tables = {"theta": learner.theta.tolist(), "q": learner.q.tolist()}
        facts["learners"][name] = {"actions": actions} | tables
    assert (
        run(["log", "riverswim", "--steps", "300", "--time-limit", "10", "--out", "log.csv"]) == 0
    )
    for name, command in COMMANDS.items():
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            assert run([*command.split(), "--json"]) == 0
        facts["json"][name] = json.loads(printed.getvalue())
    Path("experiment.toml").write_text(EXPERIMENT)
    results = offpac.sweep("experiment.toml")
    shutil.rmtree("trained")
    facts["experiment"] = [result.final_return for result in results]
    Path("facts.json").write_text(json.dumps(facts, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    record(
        Path(__file__).parent / "data" / f"release-{offpac.__version__}",
        Path(sys.argv[1]).resolve(),
    )
