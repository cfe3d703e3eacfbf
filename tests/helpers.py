"""Models and independent calculations that several test files use."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import offpac

DATA = Path(__file__).parent / "data"
ROOT = Path(__file__).parent.parent
# Other people's files, which are not distributed here: (how to load one, its optimal return).
PUBLISHED = {
    "craam_riverswim.csv": ({"discount": 0.95, "start": 0}, 6137.931464),
    "craam_machine_replacement.csv": ({"discount": 0.8, "start": 0}, -1.766579632),
    "craam_small_oneaction.csv": ({"discount": 1, "start": 0, "model": 0}, 2),
    "dra_ruin.csv": ({"discount": 0.9, "start": 5}, 5.491624201),
    "dra_cliff.csv": ({"discount": 0.9, "start": 37}, -9.366962206),
    "dra_riverswim.csv": ({"discount": 0.9, "start": 9}, 58.35887608),
    "dra_inventory1.csv": ({"discount": 0.9, "start": 10}, 245.0176683),
    "zmdp_test12.mdp": ({}, 15.78947368),
    "zmdp_three_state.pomdp": ({}, 30),
}


def published(name):
    if "OFFPAC_MDPS" not in os.environ:
        pytest.skip(f"{name} is not distributed with offpac; set OFFPAC_MDPS to its folder")
    return offpac.load_mdp(Path(os.environ["OFFPAC_MDPS"], name), **PUBLISHED[name][0])


SCORED = [
    *("chain:9", "chain:12", "chain:30", "gym:FrozenLake-v1", "gym:FrozenLake8x8-v1"),
    *("gym:CliffWalking-v1", "gym:CliffWalkingSlippery-v1", "gym:Taxi-v4"),
    *(name for name in PUBLISHED if name.endswith(".csv") and "oneaction" not in name),
    *("chain:60", "deepsea:30", "riverswim:20", "four-rooms:slip=0.2", "garnet:200"),
    "garnet:50,discount=0.999",
]


OWN_PART = """
from offpac.parts import Critic

def scaled(x):
    return 1.0 * x

class Scaled(Critic):
    bonus: float = 0.5

    def target(self, step):
        return scaled(step.reward) + self.bonus * step.next_discount * step.next_q[0]
"""


def same_bits(results, others):
    def arrays(cell):
        tables = [table[:, cell.problem.choices] for table in (cell.policies, cell.theta, cell.q)]
        return [cell.steps, *tables, cell.values, *cell.series.values(), *cell.snapshots.values()]

    return all(
        np.array_equal(left, right, equal_nan=True)
        for one, other in zip(results, others, strict=True)
        for left, right in zip(arrays(one), arrays(other), strict=True)
    )


def problem(name):
    return published(name) if name in PUBLISHED else offpac.load_mdp(name)


def score(result):
    """1 at the optimum, and 0 where the gap is as large as the optimum or a random policy's."""
    best, uniform = result.optimal_return, result.problem.uniform_return
    return 1 - (best - result.final_return) / min(abs(best), best - uniform)


def random_arrays(seed, n_states=5, n_actions=2, masked=False, episodic=False):
    """P, R, mask and terminated, with about half of the transitions impossible."""
    rng = np.random.default_rng(seed)
    shape = n_states, n_actions, n_states
    P = rng.random(shape) * (rng.random(shape) < 0.5)
    P[np.arange(n_states), :, (np.arange(n_states) + 1) % n_states] += 0.1
    mask = rng.random(shape[:2]) < (0.7 if masked else 2)
    mask[np.arange(n_states), rng.integers(n_actions, size=n_states)] = True
    ends = rng.random(shape) < (0.25 if episodic else 0)
    return P / P.sum(-1, keepdims=True), rng.normal(size=shape), mask, ends


def random_mdp(seed, n_states=5, n_actions=2, discount=0.9, masked=False, episodic=False):
    P, R, mask, ends = random_arrays(seed, n_states, n_actions, masked, episodic)
    return offpac.MDP.from_arrays(P, R, discount, "state,action,next", mask=mask, terminated=ends)


def random_policy(mdp, seed=0):
    weights = np.exp(np.random.default_rng(seed).normal(size=mdp.mask.shape)) * mdp.mask
    return weights / np.maximum(weights.sum(1, keepdims=True), 1e-300)


def dense(mdp):
    """Pr(s' and not terminated) as (S, A, S), and Pr(terminated) as (S, A)."""
    pair = np.repeat(np.arange(mdp.mask.size), np.diff(mdp.offsets))
    going = np.zeros((mdp.mask.size, mdp.n_states))
    np.add.at(going, (pair, mdp.next_state), mdp.probability * ~mdp.terminated)
    going = going.reshape(*mdp.mask.shape, -1)
    return going, mdp.mask - going.sum(-1)


def softmax(theta, mask=True):
    weights = np.exp(theta - theta.max(-1, keepdims=True)) * mask
    return weights / weights.sum(-1, keepdims=True)


def python(*arguments, cwd=None, **environment):
    """Run a new interpreter, and return what it printed."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def in_chromium(page, profile):
    """The document as a browser has it after loading."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [browser, *flags, f"--user-data-dir={profile}", "--dump-dom", page.resolve().as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
